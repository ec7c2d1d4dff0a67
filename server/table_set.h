#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/file_system.h"
#include "communicator/transport/network.h"
#include "proto/table_service_generated.h"
#include "server/row_work.h"
#include "table/values.h"

namespace parashard {

// A server's tables, and its place among the servers. Checks requests against them; the lanes
// do the work on rows. Not thread-safe.
class TableSet {
 public:
  // Whether the server already has the place that a client gives it.
  bool HasPlace(const proto::OpenSessionT& place) const { return place_ == place; }
  // Possible only while there are no tables: their rows were routed by the old place.
  absl::Status TakePlace(const proto::OpenSessionT& place);
  ShardRange shards() const { return shards_; }

  absl::Status Create(const proto::CreateTableT& create);

  // Each of these checks the whole request, and changes nothing.
  absl::StatusOr<std::vector<RowPart>> CheckPull(const proto::PullT& pull,
                                                 const Frames& arrays) const;
  absl::StatusOr<PushWork> CheckPush(const proto::PushT& push, const Frames& arrays) const;
  absl::StatusOr<std::vector<RowPart>> CheckInsert(const proto::InsertT& insert,
                                                   const Frames& arrays) const;

  // These read all rows, so the lanes must be idle.
  proto::TableReplyT Describe() const;
  absl::StatusOr<proto::TableReplyT> Save(FileSystem& files, const proto::SaveT& save) const;

 private:
  absl::StatusOr<Table*> Find(const std::string& name) const;
  absl::StatusOr<RowPart> CheckKeys(const std::string& name, const Buffer& keys) const;
  absl::StatusOr<std::vector<RowPart>> CheckRows(const std::vector<std::string>& names,
                                                 const Frames& arrays, ValueKind kind) const;

  std::optional<proto::OpenSessionT> place_;
  ShardRange shards_;
  std::map<std::string, std::unique_ptr<Table>> tables_;
};

}  // namespace parashard
