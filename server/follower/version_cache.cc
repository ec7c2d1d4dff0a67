#include "server/follower/version_cache.h"

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

// How many of `versions`, the newest first, are cheap enough to keep even if they are unused.
size_t CountRecent(const std::vector<Weights::Ptr>& versions, size_t most) {
  constexpr size_t kMinVersions = 2;
  constexpr uint64_t kMinBytes = 64 << 20;
  LayeredRows::Seen seen;
  const uint64_t max_bytes = std::max(versions[0]->CountBytes(seen), kMinBytes);
  size_t count = 1;
  for (uint64_t bytes = 0; count < std::min(versions.size(), most); ++count) {
    bytes += versions[count]->CountBytes(seen);
    if (bytes > max_bytes && count >= kMinVersions) break;
  }
  return count;
}

}  // namespace

void VersionCache::Add(Weights::Ptr weights, Buffer card) {
  std::vector<Version> replaced;  // Freed after the lock.
  {
    const std::lock_guard lock(mutex_);
    replaced = versions_;
    std::erase_if(versions_,
                  [&](const Version& held) { return held.weights->id() == weights->id(); });
    versions_.insert(versions_.begin(), {std::move(weights), std::move(card)});
  }
  const std::vector<Weights::Ptr> all = List();
  recent_count_ = CountRecent(all, max_recent_);
  LayeredRows::Seen seen;
  all[0]->CountBytes(seen);
  for (const Weights::Ptr& older : all) older->UnmapPages(seen);
  DropUnused();
}

void VersionCache::DropUnused() {
  constexpr size_t kMaxInUse = 2;
  std::vector<Version> dropped;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  while (versions_.size() > recent_count_) {
    const auto oldest =
        std::ranges::min_element(versions_.begin() + static_cast<ptrdiff_t>(recent_count_),
                                 versions_.end(), {}, &Version::last_use);
    const bool is_in_use = oldest->last_use && clock_.Now() < *oldest->last_use + linger_;
    if (is_in_use && versions_.size() <= recent_count_ + kMaxInUse) break;
    dropped.push_back(std::move(*oldest));
    versions_.erase(oldest);
  }
}

std::vector<Weights::Ptr> VersionCache::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<Weights::Ptr> all;
  all.reserve(versions_.size());
  for (const Version& version : versions_) all.push_back(version.weights);
  return all;
}

std::optional<VersionCache::Version> VersionCache::Use(uint64_t id) {
  const std::lock_guard lock(mutex_);
  for (Version& version : versions_) {
    if (id != 0 && version.weights->id() != id) continue;
    version.last_use = clock_.Now();
    return version;
  }
  return std::nullopt;
}

}  // namespace parashard
