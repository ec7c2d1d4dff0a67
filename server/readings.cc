#include "server/readings.h"

#include <algorithm>

#include "server/table_metrics.h"

namespace parashard {
namespace {

constexpr Metric kMovedRows{"server_moved_rows_total", "Rows that clients have read or changed."};
constexpr Metric kDiskBytes{"server_disk_bytes", "Size of the log, the snapshots and the spill."};

void AddTable(const Table& table, uint64_t in_memory, const Traffic& traffic, Readings& readings) {
  const std::string& name = table.spec().name;
  const EntryCounts census = table.census();
  in_memory = std::min(in_memory, census.rows);
  readings.Add(kRowsMetric, in_memory, {{"table", name}, {"tier", "memory"}});
  readings.Add(kRowsMetric, census.rows - in_memory, {{"table", name}, {"tier", "disk"}});
  readings.Add(kDimMetric, table.spec().dim, {{"table", name}});
  readings.Add({"server_candidates", "Keys of a table that are counted, but not yet admitted."},
               census.candidates, {{"table", name}});
  readings.Add({"server_table_bytes", "Memory of a table's rows and index."}, table.bytes(),
               {{"table", name}});
  for (const auto& [operation, rows] : {std::pair{"pull", traffic.pulled_rows},
                                        {"push", traffic.pushed_rows},
                                        {"fetch", traffic.fetched_rows},
                                        {"write_back", traffic.written_back_rows}}) {
    readings.Add(kMovedRows, rows, {{"table", name}, {"operation", operation}});
  }
}

}  // namespace

Readings ReadServer(StateMachine& ledger, const std::optional<ServerFolder::Usage>& usage,
                    uint64_t memory_budget) {
  Readings readings{.waits = ledger.groups().DescribeWaits()};
  TableSet& tables = ledger.tables();
  for (Table& table : tables.all()) {
    AddTable(table, table.tiers().rows().slots(), tables.TrafficOf(table), readings);
  }
  AddResidentBytes(readings);
  readings.Add({"server_memory_budget_bytes", "The memory budget."}, memory_budget);
  readings.Add({"server_disk_lookups_total", "Keys not in memory that were looked for on disk."},
               tables.spill() != nullptr ? tables.spill()->lookups() : 0);
  readings.Add({"server_clients", "Clients that have a session and are not silent."},
               ledger.sessions().active());
  readings.Add({"server_staleness_steps", "Lead of the fastest trainer over the slowest."},
               ledger.groups().LargestLead());
  if (const double time = ledger.checkpoints().last_save_time(); time > 0) {
    readings.Add({"server_checkpoint_timestamp_seconds",
                  "When the server last wrote its parts of a checkpoint."},
                 time);
  }
  if (usage) {
    readings.Add(kDiskBytes, usage->log, {{"kind", "log"}});
    readings.Add(kDiskBytes, usage->snapshots, {{"kind", "snapshot"}});
    readings.Add(kDiskBytes, usage->spill, {{"kind", "spill"}});
  }
  return readings;
}

}  // namespace parashard
