#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>

#include "communicator/client/protocol.h"
#include "proto/server_folder_generated.h"
#include "server/spill/spill.h"
#include "table/table.h"

namespace parashard {

// The checkpoint load that a server's tables come from.
struct LastLoad {
  uint64_t epoch = 0;
  std::string owner;
  std::string failure;  // Not empty: why the partition has no tables until the next load.
};

// A partition's share of the amounts that are given for its whole server, by its number of shards.
// In a cluster it changes as partitions come and go.
struct ServerShare {
  uint32_t all_shards() const { return std::max(own_shards, server_shards.load()); }
  uint64_t Of(uint64_t amount) const {
    return static_cast<__uint128_t>(amount) * own_shards / all_shards();
  }

  uint32_t own_shards;
  const std::atomic<uint32_t>& server_shards;
};

// A partition's tables, and the state that they share: the shard range, the spill, the date and the
// generations of saves. Not thread-safe.
class TableSet {
 public:
  TableSet(PartitionShards partition, ServerShare share, PageSize pages)
      : partition_(partition), share_(share), pages_(pages) {}

  const PartitionShards& partition() const { return partition_; }
  const ServerShare& share() const { return share_; }
  ShardRange shards() const { return partition_.own; }

  absl::StatusOr<Table*> Find(const std::string& name) const;
  // In the order of their names.
  auto all() const {
    return tables_ | std::views::values |
           std::views::transform([](const Member& member) -> Table& { return *member.table; });
  }
  size_t size() const { return tables_.size(); }

  // The name must be new.
  Table& Add(const TableSpec& spec);

  // No other work on rows may run during the methods from here on.

  // All tables spill there from now on. There must be no spill yet.
  void UseSpill(std::unique_ptr<Spill> spill);
  // Null if there is none.
  Spill* spill() const { return spill_.get(); }

  void SetDate(Day day);

  // Empties the table of that name, and gives it `spec`. The table keeps its address, as waiting
  // pushes and pulls point to it.
  absl::Status Reset(const TableSpec& spec);
  // Removes the table of that name from both tiers. Nothing may still point to it.
  absl::Status Drop(const std::string& name);

  // Ends a generation with the save `id`.
  void MarkSave(uint64_t id);
  // The generation that a save ended, if it is remembered.
  std::optional<uint64_t> GenerationOf(uint64_t save_id) const;

  proto::TableReplyT Describe() const;

  // Encodes everything except the entries.
  std::unique_ptr<proto::StoredTablesT> Encode() const;
  absl::Status Restore(const proto::StoredTablesT& stored);

  LastLoad last_load;
  // By the table's name. A load hands these on to the tables that replace it.
  std::map<std::string, Traffic> traffic;

 private:
  struct Member {
    std::unique_ptr<Table> table;
    uint32_t spill_id;
  };

  Table& Add(const TableSpec& spec, uint32_t spill_id);
  absl::Status ClearSpill(Table& table) const;

  const PartitionShards partition_;
  const ServerShare share_;
  const PageSize pages_;
  Day today_ = 0;
  uint64_t generation_ = 0;
  std::deque<std::pair<uint64_t, uint64_t>> saves_;  // Their ids and generations.
  std::unique_ptr<Spill> spill_;
  std::map<std::string, Member> tables_;
};

}  // namespace parashard
