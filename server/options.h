#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/executor.h"
#include "common/storage_settings.h"
#include "common/termination.h"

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

struct ServerOptions {
  // The threads that touch rows, beside the one that orders requests. May be 0.
  int lanes = 0;
  // Clients may save and load only under these.
  std::vector<std::string> allowed_folders;
  size_t max_sessions = 65536;
  size_t max_tables = 4096;
  // In place of RequestRoom, unless 0.
  uint64_t request_room = 0;
  StorageSettings storage;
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
