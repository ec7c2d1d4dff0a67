#include "server/server_metrics.h"

#include <algorithm>

#include "communicator/client/merged_replies.h"
#include "server/shared_metrics.h"

namespace parashard {
namespace {

constexpr Metric kMovedRows{"server_moved_rows_total", "Rows that clients have read or changed."};
constexpr Metric kPartitions{"server_partitions", "Partitions that the server holds."};
constexpr Metric kDiskBytes{"server_disk_bytes", "Size of the log, the snapshots and the spill."};

void AddTable(const proto::TableInfoT& table, CollectedMetrics& collected) {
  const std::string& name = table.spec->name;
  const uint64_t in_memory = std::min(table.rows_in_memory, table.rows);
  collected.Add(kRowsMetric, in_memory, {{"table", name}, {"tier", "memory"}});
  collected.Add(kRowsMetric, table.rows - in_memory, {{"table", name}, {"tier", "disk"}});
  collected.Add(kDimMetric, table.spec->dim, {{"table", name}});
  collected.Add({"server_candidates", "Keys of a table that are counted, but not yet admitted."},
                table.candidates, {{"table", name}});
  collected.Add({"server_table_bytes", "Memory of a table's rows and index."}, table.bytes,
                {{"table", name}});
  for (const auto& [operation, rows] : {std::pair{"pull", table.pulled_rows},
                                        {"push", table.pushed_rows},
                                        {"fetch", table.fetched_rows},
                                        {"write_back", table.written_back_rows}}) {
    collected.Add(kMovedRows, rows, {{"table", name}, {"operation", operation}});
  }
}

}  // namespace

void ServerMetrics::Round::Add(uint32_t id, Partition& partition, bool is_primary) {
  StateMachine& state = partition.state();
  const Spill* spill = state.tables().spill();
  Figures figures{partition.Describe(), {}, spill != nullptr ? spill->lookups() : 0, is_primary};
  if (is_primary) {
    figures.waits = state.groups().DescribeWaits();
    figures.clients = state.sessions().active();
    figures.largest_lead = state.groups().LargestLead();
    figures.last_save_time = state.checkpoints().last_save_time();
  } else {
    for (const auto& table : figures.tables.tables)
      table->rows = table->rows_in_memory = table->candidates = 0;
  }
  const std::lock_guard lock(mutex_);
  partitions_[id] = std::move(figures);
}

void ServerMetrics::Round::FinishThread() {
  if (--threads_left_ > 0) return;
  owner_.has_round_ = false;
  if (owner_.is_publishing_.exchange(true)) return;
  owner_.publisher_->Post([self = shared_from_this()] { self->owner_.Publish(*self); });
}

std::shared_ptr<ServerMetrics::Round> ServerMetrics::BeginRound(size_t threads) {
  return has_round_.exchange(true) ? nullptr : std::make_shared<Round>(*this, threads);
}

void ServerMetrics::Publish(Round& round) {
  CollectedMetrics collected{.time = runtime_.clock.Now()};
  std::vector<proto::TableReplyT> tables;
  uint64_t disk_lookups = 0;
  uint64_t clients = 0;
  size_t primaries = 0;
  uint64_t largest_lead = 0;
  for (auto& [id, figures] : round.partitions_) {
    tables.push_back(std::move(figures.tables));
    // All partitions wait for the same trainers.
    if (collected.waits.empty()) collected.waits = figures.waits;
    primaries += figures.is_primary ? 1 : 0;
    disk_lookups += figures.disk_lookups;
    clients = std::max(clients, figures.clients);
    largest_lead = std::max(largest_lead, figures.largest_lead);
    last_save_time_ = std::max(last_save_time_, figures.last_save_time);
  }
  const proto::TableReplyT merged = MergeReplies(std::move(tables));
  for (const auto& table : merged.tables) AddTable(*table, collected);
  AddResidentBytes(collected);
  collected.Add(kPartitions, primaries, {{"role", "primary"}});
  collected.Add(kPartitions, round.partitions_.size() - primaries, {{"role", "backup"}});
  collected.Add({"server_memory_budget_bytes", "The memory budget."}, budget_);
  collected.Add({"server_disk_lookups_total", "Keys not in memory that were looked for on disk."},
                disk_lookups);
  collected.Add({"server_clients", "Clients that have a session and are not silent."}, clients);
  collected.Add({"server_staleness_steps", "Lead of the fastest trainer over the slowest."},
                largest_lead);
  if (last_save_time_ > 0) {
    collected.Add({"server_checkpoint_timestamp_seconds",
                   "When the server last wrote its parts of a checkpoint."},
                  last_save_time_);
  }
  if (folder_ != nullptr) AddFolder(collected);
  runtime_.metrics->Publish("tables", std::move(collected));
  is_publishing_ = false;
}

// On a slow volume, it is measured less often. That bounds its share of real time, whatever clock
// the runtime has.
void ServerMetrics::AddFolder(CollectedMetrics& collected) {
  const SteadyClock clock;
  if (const Seconds start = clock.Now(); start >= next_measurement_) {
    usage_ = folder_->Measure();
    next_measurement_ = start + std::min(200 * (clock.Now() - start), Seconds(30));
  }
  collected.Add(kDiskBytes, usage_.log, {{"kind", "log"}});
  collected.Add(kDiskBytes, usage_.snapshots, {{"kind", "snapshot"}});
  collected.Add(kDiskBytes, usage_.spill, {{"kind", "spill"}});
}

}  // namespace parashard
