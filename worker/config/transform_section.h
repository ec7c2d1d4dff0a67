#pragma once

#include "dataset/features/transforms.h"
#include "worker/config/toml/section.h"

namespace parashard {

// Reads data.buckets, data.column.NAME.buckets and data.crosses.
TransformSettings ReadTransforms(Section& data);

}  // namespace parashard
