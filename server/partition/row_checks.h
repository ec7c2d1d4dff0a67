#pragma once

#include <vector>

#include "communicator/transport/calls/responder.h"
#include "server/rows/row_work.h"
#include "server/rows/table_set.h"

// Each of these validates a whole request for rows against the tables, and changes nothing.
namespace parashard {

absl::StatusOr<std::vector<RowPart>> CheckPull(const TableSet& tables, const proto::PullT& pull,
                                               const Request& request);

absl::StatusOr<PushWork> CheckPush(const TableSet& tables, const proto::PushT& push,
                                   const Frames& arrays);

absl::StatusOr<std::vector<RowPart>> CheckInsert(const TableSet& tables,
                                                 const proto::InsertT& insert,
                                                 const Frames& arrays);

absl::StatusOr<RowPart> CheckFetch(const TableSet& tables, const proto::FetchT& fetch,
                                   const Request& request);

absl::StatusOr<RowPart> CheckWriteBack(const TableSet& tables, const proto::WriteBackT& write,
                                       const Frames& arrays);

}  // namespace parashard
