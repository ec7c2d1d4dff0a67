#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "checkpoint/weights.h"
#include "common/buffer.h"
#include "common/clock.h"

namespace parashard {

// The checkpoint versions that a follower holds. It keeps older ones so that a client can
// find a version that all its followers have, even if one of them lags. Thread-safe.
class VersionCache {
 public:
  struct Version {
    Weights::Ptr weights;
    Buffer card;
    std::optional<Seconds> last_use;
  };

  // A version is in use for `linger` after a read.
  VersionCache(const Clock& clock, Seconds linger, size_t max_recent = 16)
      : clock_(clock), linger_(linger), max_recent_(max_recent) {}

  // Adds a version as the newest.
  void Add(Weights::Ptr weights, Buffer card);
  // Drops the versions that are neither recent nor in use. Call from the thread that calls Add.
  void DropUnused();

  // The newest first.
  std::vector<Weights::Ptr> List() const;
  // Finds a version and marks it as in use. An `id` of 0 means the newest.
  std::optional<Version> Use(uint64_t id);

 private:
  const Clock& clock_;
  const Seconds linger_;
  const size_t max_recent_;
  size_t recent_count_ = 0;
  mutable std::mutex mutex_;
  std::vector<Version> versions_;  // The newest first.
};

}  // namespace parashard
