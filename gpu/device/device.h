#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/buffer.h"
#include "common/status.h"
#include "gpu/device/backend.h"

namespace parashard {

// Values in a device's memory, which only kernels may touch, or in pinned memory. Copies share
// them.
template <typename T>
class DeviceArray {
 public:
  DeviceArray() = default;
  explicit DeviceArray(Buffer buffer) : buffer_(std::move(buffer)) {}

  T* data() const { return reinterpret_cast<T*>(buffer_.data()); }
  size_t size() const { return buffer_.size() / sizeof(T); }
  const Buffer& buffer() const { return buffer_; }
  DeviceArray Slice(size_t first, size_t count) const {
    return DeviceArray(buffer_.Slice<T>(first, count));
  }

 private:
  Buffer buffer_;
};

using Indexes = DeviceArray<uint32_t>;

// A GPU, or the processor in its place, with a sticky error: after the back end's first failure no
// call does anything, and all that return a status return that failure. So a run of calls needs one
// check, before its results are used. A lack of memory is a ResourceExhausted error, and stays only
// until Recover.
//
// Counts may be 0. Arrays may outlive the device, and be destroyed on any thread. Everything else
// is for one thread at a time.
class Device {
 public:
  // What the host has asked of the device. Sorts, copies, products and graphs are launches too.
  struct Counts {
    bool operator==(const Counts&) const = default;

    uint64_t launches = 0;
    uint64_t waits = 0;
  };

  explicit Device(std::shared_ptr<Backend> backend);

  absl::Status status() const;
  // Gives the status, and forgets it if it is a lack of memory. The arrays that were made since
  // that failure have no memory, and must not be used.
  absl::Status Recover() const;
  std::string name() const { return backend().name(); }
  Backend& backend() const { return *state_->backend; }
  Counts counts() const { return state_->counts; }
  // Returns a new seed at each call, and the same sequence in every run.
  uint32_t NextSeed() const { return ++state_->seeds; }

  // Records the result of a call of backend(), and returns whether it succeeded.
  bool Check(Failure failure) const { return state_->Check(failure); }
  // The same for a call that gives the device work.
  void CheckLaunch(Failure failure) const;

  absl::StatusOr<size_t> FreeMemory() const;
  // Lets other users of the device, such as PyTorch, have the memory that no array holds.
  void Trim() const;

  // The values are unset.
  template <typename T>
  DeviceArray<T> Allocate(size_t count) const {
    return DeviceArray<T>(AllocateBytes(count * sizeof(T)));
  }
  template <typename T>
  DeviceArray<T> Zeros(size_t count) const {
    DeviceArray<T> array = Allocate<T>(count);
    if (ShouldRun(count)) CheckLaunch(backend().Clear(array.data(), count * sizeof(T)));
    return array;
  }
  // Zeros in the host's memory, which kernels reach too. The host may touch them once it has
  // checked the status, and while no work that does is under way. Making and ending one is slow.
  template <typename T>
  DeviceArray<T> AllocatePinned(size_t count) const {
    return DeviceArray<T>(AllocatePinnedBytes(count * sizeof(T)));
  }

  template <typename T>
  void Copy(const DeviceArray<T>& from, const DeviceArray<T>& to) const {
    if (!ShouldRun(from.size())) return;
    CheckLaunch(backend().Copy(to.data(), from.data(), from.buffer().size()));
  }
  template <typename T>
  void Upload(std::span<const T> values, const DeviceArray<T>& to) const {
    if (!ShouldRun(values.size())) return;
    CheckLaunch(backend().Upload(to.data(), values.data(), values.size_bytes()));
  }
  template <typename T>
  DeviceArray<T> Upload(const std::vector<T>& values) const {
    DeviceArray<T> array = Allocate<T>(values.size());
    Upload<T>(values, array);
    return array;
  }
  template <typename T>
  absl::StatusOr<std::vector<T>> Download(const DeviceArray<T>& array) const {
    PS_RETURN_IF_ERROR(status());
    std::vector<T> values(array.size());
    if (ShouldRun(values.size())) {
      ++state_->counts.waits;
      Check(backend().Download(values.data(), array.data(), array.buffer().size()));
    }
    PS_RETURN_IF_ERROR(status());
    return values;
  }

  // The work so far. Null after a failure.
  std::shared_ptr<Event> RecordEvent() const;
  absl::Status Wait(const std::shared_ptr<Event>& event) const;
  absl::Status Wait() const { return Wait(RecordEvent()); }

  // Gives the work that `enqueue` asks for as a graph, and does none of it. The graph holds all
  // arrays that `enqueue` allocates. `enqueue` must not upload or wait.
  absl::StatusOr<std::shared_ptr<Graph>> Capture(absl::FunctionRef<absl::Status()> enqueue) const;
  void Replay(Graph& graph) const;

  // Whether to do work on `count` values: there are some, and the device has not failed.
  bool ShouldRun(size_t count) const { return count > 0 && status().ok(); }

  void UseStream(uintptr_t stream) const;

 private:
  struct State {
    bool Check(Failure failure);

    const std::shared_ptr<Backend> backend;
    std::mutex mutex;
    absl::Status status;
    Counts counts;
    uint32_t seeds = 0;
    std::optional<std::vector<Buffer>> captured;  // The arrays of a capture that is under way.
  };

  Buffer AllocateBytes(size_t bytes) const;
  Buffer AllocatePinnedBytes(size_t bytes) const;

  std::shared_ptr<State> state_;
};

}  // namespace parashard
