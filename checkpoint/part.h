#pragma once

// A part is one file of a checkpoint: one table's rows in a range of logical shards.

#include <cstdint>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "common/file_system.h"
#include "proto/checkpoint_generated.h"
#include "table/shards.h"
#include "table/table.h"

namespace parashard {

// Writes and syncs a new part in `folder`, and gives its entry for the manifest. The table must
// not change meanwhile.
absl::StatusOr<proto::PartT> WritePart(FileSystem& files, const std::string& folder,
                                       const Table& table, uint32_t table_index, ShardRange shards);

// `rows` is shaped [keys.size(), row size]. An error ends the reading.
using RowVisitor =
    absl::FunctionRef<absl::Status(std::span<const Key> keys, std::span<const float> rows)>;

// Visits the part's rows that lie in `shards`, a block at a time, each after its checksum has
// been verified.
absl::Status ReadPart(FileSystem& files, const std::string& folder, const proto::PartT& part,
                      const TableSpec& spec, ShardRange shards, RowVisitor visit);

}  // namespace parashard
