#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/concurrency/executor.h"
#include "common/os/termination.h"
#include "common/storage_settings.h"
#include "coordinator/election/election.h"

namespace parashard {

// A checkpoint that a server starts with, unless it has recovered tables.
struct Preload {
  std::string folder;
  uint32_t server_index = 0;
  uint32_t server_count = 1;
};

// The size of a server's credit window: the bytes that requests in progress and unsent replies may
// take, in addition to the memory budget.
inline uint64_t CreditWindowBytes(uint64_t memory_budget) {
  constexpr uint64_t kMax = 256 << 20;
  return memory_budget == 0 ? kMax : std::clamp<uint64_t>(memory_budget / 8, 16 << 20, kMax);
}

// The part of a server's memory budget that goes to RocksDB's buffers and cache.
inline uint64_t SpillMemory(uint64_t budget) {
  constexpr uint64_t kLargeBudget = uint64_t{1} << 30;
  if (budget == 0) return kLargeBudget / 4;
  return budget <= kLargeBudget ? budget / 4 : kLargeBudget / 8 + budget / 8;
}

// For a server that is a member of a cluster, whose coordinator says which partitions it holds.
struct ClusterOptions {
  // If null, the coordinator is embedded in this server.
  std::shared_ptr<Election> election;
  // How many servers a new cluster waits for. With 0, it starts with those that have joined by the
  // time that its first client comes.
  uint32_t first_servers = 0;
  // Where the others reach this server, if not at the address that it binds.
  std::optional<Endpoint> address;
  // As in coordinator/placement/cluster_map.h.
  std::string machine;
  uint64_t boot = 0;
  uint64_t job = 0;
  uint64_t server_list = 0;
};

struct ServerOptions {
  // In bytes, or 0 for none.
  uint64_t budget() const { return storage.memory > 0 ? storage.memory : default_budget; }

  // The threads that own the partitions. It gets at least one, and at most one for each.
  int worker_threads = 1;
  // The threads that read partitions at once, in a recovery or a load.
  int loading_threads = 1;
  // Clients may save and load only under these.
  std::vector<std::string> allowed_folders;
  size_t max_sessions = 65536;
  size_t max_tables = 4096;
  // Overrides CreditWindowBytes, unless 0.
  uint64_t credit_window_bytes = 0;
  StorageSettings storage;
  // The budget if `storage` has none.
  uint64_t default_budget = 0;
  // Where the server may spill if `storage` has no folder, in order of preference.
  std::vector<std::string> temporary_folders;
  // What a server with no log leaves free on the disk of its spill, for RocksDB's next flushes.
  uint64_t disk_reserve = 256 << 20;
  std::optional<Preload> preload;
  std::optional<ClusterOptions> cluster;
  // A partition's snapshot is due when its log has grown by its share of this many bytes or of
  // twice the memory budget, and also by this many times its rows in memory.
  uint64_t snapshot_after_bytes = 256 << 20;
  double snapshot_after_sizes = 4;
  // A smaller log record is written sooner than another thread is woken for it.
  uint64_t background_record_bytes = 32 << 10;
  // Called before the server recovers, with the id that its folder keeps across restarts, or with 0
  // if it has no log. Must not block.
  std::function<void(uint64_t lineage)> on_listening;
  // Whether the server's process joins a job, and ends with it.
  bool is_job_member = false;
  // SIGTERM's handling in a process that does nothing but serve, or null. The server delays its
  // exit while trainers save.
  Termination* termination = nullptr;
  ExecutorFactory new_executor = NewThreadExecutor;
};

}  // namespace parashard
