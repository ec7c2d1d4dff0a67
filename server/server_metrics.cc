#include "server/server_metrics.h"

#include <algorithm>

#include "server/shared_metrics.h"

namespace parashard {
namespace {

constexpr Metric kMovedRows{"server_moved_rows_total", "Rows that clients have read or changed."};
constexpr Metric kDiskBytes{"server_disk_bytes", "Size of the log, the snapshots and the spill."};

void AddTable(const Table& table, uint64_t in_memory, const Traffic& traffic,
              CollectedMetrics& collected) {
  const std::string& name = table.spec().name;
  const EntryCounts counts = table.entry_counts();
  in_memory = std::min(in_memory, counts.rows);
  collected.Add(kRowsMetric, in_memory, {{"table", name}, {"tier", "memory"}});
  collected.Add(kRowsMetric, counts.rows - in_memory, {{"table", name}, {"tier", "disk"}});
  collected.Add(kDimMetric, table.spec().dim, {{"table", name}});
  collected.Add({"server_candidates", "Keys of a table that are counted, but not yet admitted."},
                counts.candidates, {{"table", name}});
  collected.Add({"server_table_bytes", "Memory of a table's rows and index."}, table.bytes(),
                {{"table", name}});
  for (const auto& [operation, rows] : {std::pair{"pull", traffic.pulled_rows},
                                        {"push", traffic.pushed_rows},
                                        {"fetch", traffic.fetched_rows},
                                        {"write_back", traffic.written_back_rows}}) {
    collected.Add(kMovedRows, rows, {{"table", name}, {"operation", operation}});
  }
}

}  // namespace

CollectedMetrics CollectServerMetrics(StateMachine& state,
                                      const std::optional<ServerFolder::Usage>& usage,
                                      uint64_t memory_budget) {
  CollectedMetrics collected{.waits = state.groups().DescribeWaits()};
  TableSet& tables = state.tables();
  for (Table& table : tables.all()) {
    AddTable(table, table.tiers().rows().slots(), tables.TrafficOf(table), collected);
  }
  AddResidentBytes(collected);
  collected.Add({"server_memory_budget_bytes", "The memory budget."}, memory_budget);
  collected.Add({"server_disk_lookups_total", "Keys not in memory that were looked for on disk."},
                tables.spill() != nullptr ? tables.spill()->lookups() : 0);
  collected.Add({"server_clients", "Clients that have a session and are not silent."},
                state.sessions().active());
  collected.Add({"server_staleness_steps", "Lead of the fastest trainer over the slowest."},
                state.groups().LargestLead());
  if (const double time = state.checkpoints().last_save_time(); time > 0) {
    collected.Add({"server_checkpoint_timestamp_seconds",
                   "When the server last wrote its parts of a checkpoint."},
                  time);
  }
  if (usage) {
    collected.Add(kDiskBytes, usage->log, {{"kind", "log"}});
    collected.Add(kDiskBytes, usage->snapshots, {{"kind", "snapshot"}});
    collected.Add(kDiskBytes, usage->spill, {{"kind", "spill"}});
  }
  return collected;
}

}  // namespace parashard
