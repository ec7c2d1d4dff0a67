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

namespace parashard {

// A checkpoint that a server starts with, unless it has recovered tables.
struct Preload {
  std::string folder;
  uint32_t server_index = 0;
  uint32_t server_count = 1;
};

// What the requests to a server, and its replies, may take beside its memory budget.
inline uint64_t RequestRoom(uint64_t memory_budget) {
  constexpr uint64_t kMost = 256 << 20;
  return memory_budget == 0 ? kMost : std::clamp<uint64_t>(memory_budget / 8, 16 << 20, kMost);
}

// Of a server's whole budget, what its spill may use for itself.
inline uint64_t SpillShare(uint64_t budget) {
  constexpr uint64_t kPlenty = uint64_t{1} << 30;
  if (budget == 0) return kPlenty / 4;
  return budget <= kPlenty ? budget / 4 : kPlenty / 8 + budget / 8;
}

struct ServerOptions {
  // In bytes, or 0 for none.
  uint64_t budget() const { return storage.memory > 0 ? storage.memory : default_budget; }

  // The threads that touch rows, beside the one that orders requests. May be 0.
  int lanes = 0;
  // Clients may save and load only under these.
  std::vector<std::string> allowed_folders;
  size_t max_sessions = 65536;
  size_t max_tables = 4096;
  // In place of RequestRoom, unless 0.
  uint64_t request_room = 0;
  StorageSettings storage;
  // The budget if `storage` has none.
  uint64_t default_budget = 0;
  // Where it may spill if `storage` has no folder, the best first.
  std::vector<std::string> temporary_folders;
  // What a server with no log leaves free on the disk of its spill, for RocksDB's next flushes.
  uint64_t disk_reserve = 256 << 20;
  std::optional<Preload> preload;
  // A snapshot is due when the log has grown by this many bytes or twice the memory budget, and
  // also by this many times the rows in memory.
  uint64_t snapshot_after_bytes = 256 << 20;
  double snapshot_after_sizes = 4;
  // Called before the server recovers, with what it is known by across restarts, or 0 if it has no
  // log. Must not block.
  std::function<void(uint64_t lineage)> on_listening;
  // Whether its process joins a job, and ends with it.
  bool is_job_member = false;
  // That of a process which does nothing but serve, or null. The server delays it for saves.
  Termination* termination = nullptr;
  ExecutorMaker new_executor = NewThreadExecutor;
};

}  // namespace parashard
