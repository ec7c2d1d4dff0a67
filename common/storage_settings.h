#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// What an acknowledged change survives: nothing, the server's death, or a power cut too.
enum class Durability : uint8_t { kNone, kLog, kFsync };
inline constexpr std::string_view kDurabilityNames[] = {"none", "log", "fsync"};

// A user's settings for where one server keeps its rows.
struct StorageSettings {
  static constexpr uint64_t kMinMemory = 16 << 20;
  static constexpr uint32_t kMaxReplicas = 5;

  // Parses a budget such as "8GiB". The caller puts the setting's name before an error's message.
  static absl::StatusOr<uint64_t> ParseMemory(std::string_view text);

  Durability effective_durability() const {
    return durability.value_or(dir.empty() ? Durability::kNone : Durability::kLog);
  }
  bool has_log() const { return effective_durability() != Durability::kNone; }

  uint64_t memory = 0;  // In bytes, or 0 for the default.
  std::string dir;      // For the log and the spill. Without it, the spill is temporary.
  std::optional<Durability> durability;
  uint32_t replicas = 1;  // Of each partition, on as many servers.
};

}  // namespace parashard
