#pragma once

#include "model/card.h"
#include "worker/config/job_config.h"

namespace parashard {

// Whether the job file alone shows that the job wants other columns than the model has.
bool ChangesColumns(const JobConfig& job, const ModelCard& card);

// The options for the data that revises a model. In a job by epochs, it has the columns that it
// would have for a new model. An online job takes only the changes that its job file asks for, as
// its partitions come and go with nobody watching.
ReadOptions ReadOptionsToRevise(const JobConfig& job, const ModelCard& card);

}  // namespace parashard
