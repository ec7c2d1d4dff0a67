#pragma once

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

// Which load a server's tables stem from.
struct Origin {
  uint64_t epoch = 0;
  std::string owner;
  std::string failure;  // Not empty if that load failed, and left a server with no log empty.
};

// A server's tables, and what they have in common. Not thread-safe.
class TableSet {
 public:
  // Whether the server already has the place among the servers that a client gives it.
  bool HasPlace(const proto::OpenSessionT& place) const { return place_ == place; }
  // Possible only while there are no tables: their rows were routed by the old place.
  absl::Status CheckCanTake(const proto::OpenSessionT& place) const;
  // CheckCanTake must have passed.
  void TakePlace(const proto::OpenSessionT& place);
  ShardRange shards() const { return shards_; }

  absl::StatusOr<Table*> Find(const std::string& name) const;
  // In the order of their names.
  auto all() const {
    return tables_ | std::views::values |
           std::views::transform([](const Member& member) -> Table& { return *member.table; });
  }
  size_t size() const { return tables_.size(); }

  // The name must be new.
  Table& Add(const TableSpec& spec);

  // It goes by the name, and so outlasts a load.
  Traffic& TrafficOf(const Table& table) { return traffic_[table.spec().name]; }

  // The methods from here on need all rows to themselves.

  // Drops all tables, and with them the spill.
  void Clear();
  // All tables spill there from now on. There must be no spill yet.
  void UseSpill(std::unique_ptr<Spill> spill);
  // Null if there is none.
  Spill* spill() const { return spill_.get(); }

  void SetDate(Day day);

  // Empties the table of that name, and gives it `spec`. It keeps its address, which held pushes
  // and pulls have.
  absl::Status Reset(const TableSpec& spec);

  // Ends a generation with the save `id`.
  void MarkSave(uint64_t id);
  // The generation that a save ended, if it is remembered.
  std::optional<uint64_t> GenerationOf(uint64_t save_id) const;

  proto::TableReplyT Describe() const;

  // All but the entries.
  std::unique_ptr<proto::StoredTablesT> Encode() const;
  absl::Status Restore(const proto::StoredTablesT& stored);

  Origin origin;

 private:
  struct Member {
    std::unique_ptr<Table> table;
    uint32_t spill_id;
  };

  Table& Add(const TableSpec& spec, uint32_t spill_id);

  std::optional<proto::OpenSessionT> place_;
  ShardRange shards_;
  Day today_ = 0;
  uint64_t generation_ = 0;
  std::deque<std::pair<uint64_t, uint64_t>> saves_;  // Their ids and generations.
  std::unique_ptr<Spill> spill_;
  std::map<std::string, Member> tables_;
  std::map<std::string, Traffic> traffic_;
};

}  // namespace parashard
