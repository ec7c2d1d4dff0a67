#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "gpu/device/host_backend.h"

namespace parashard {

// A host back end that runs out of memory when it is told to. Thread-safe as any back end is.
class ScarceBackend : public HostBackend {
 public:
  // No allocation succeeds that would take it beyond that many bytes.
  void Limit(size_t bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
  }
  // After that many more allocations, one fails.
  void FailOnceAfter(uint64_t allocations) { until_failure_ = allocations; }
  bool has_failed() const { return !until_failure_.has_value(); }

  Failure Allocate(size_t bytes, void*& memory) override {
    const std::lock_guard lock(mutex_);
    if (until_failure_ && (*until_failure_)-- == 0) {
      until_failure_.reset();
      return kOutOfMemory;
    }
    if (used_ + bytes > limit_) return kOutOfMemory;
    const Failure failure = HostBackend::Allocate(bytes, memory);
    if (failure == nullptr) used_ += sizes_[memory] = bytes;
    return failure;
  }

  Failure Free(void* memory) override {
    const std::lock_guard lock(mutex_);
    used_ -= sizes_.extract(memory).mapped();
    return HostBackend::Free(memory);
  }

 private:
  std::mutex mutex_;
  size_t limit_ = SIZE_MAX;
  size_t used_ = 0;
  std::map<void*, size_t> sizes_;
  std::optional<uint64_t> until_failure_;
};

}  // namespace parashard
