#include "gpu/device/device.h"

#include <cstring>
#include <utility>

namespace parashard {

Device::Device(std::shared_ptr<Backend> backend)
    : state_(std::make_shared<State>(std::move(backend))) {}

bool Device::State::Check(Failure failure) {
  if (failure == nullptr) return true;
  const absl::StatusCode code =
      failure.is_out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal;
  const std::lock_guard lock(mutex);
  status.Update({code, absl::StrCat(backend->name(), ": ", failure.message)});
  return false;
}

void Device::CheckLaunch(Failure failure) const {
  if (!state_->captured) ++state_->counts.launches;
  Check(failure);
}

absl::Status Device::status() const {
  const std::lock_guard lock(state_->mutex);
  return state_->status;
}

absl::Status Device::Recover() const {
  const std::lock_guard lock(state_->mutex);
  absl::Status& status = state_->status;
  return absl::IsResourceExhausted(status) ? std::exchange(status, absl::OkStatus()) : status;
}

absl::StatusOr<size_t> Device::FreeMemory() const {
  PS_RETURN_IF_ERROR(status());
  size_t bytes = 0;
  if (!Check(backend().FreeMemory(bytes))) return status();
  return bytes;
}

void Device::Trim() const {
  if (!status().ok()) return;
  ++state_->counts.waits;
  Check(backend().Trim());
}

// After a failure it has the size but no memory, so that its slices can still be made.
Buffer Device::AllocateBytes(size_t bytes) const {
  void* memory = nullptr;
  if (!ShouldRun(bytes) || !Check(backend().Allocate(bytes, memory)))
    return {nullptr, nullptr, bytes};
  const auto release = [state = state_](void* held) { state->Check(state->backend->Free(held)); };
  Buffer buffer(std::shared_ptr<void>(memory, release), memory, bytes);
  if (state_->captured) state_->captured->push_back(buffer);
  return buffer;
}

Buffer Device::AllocatePinnedBytes(size_t bytes) const {
  void* memory = nullptr;
  if (!ShouldRun(bytes) || !Check(backend().AllocatePinned(bytes, memory))) {
    return {nullptr, nullptr, bytes};
  }
  std::memset(memory, 0, bytes);
  const auto release = [state = state_](void* held) {
    state->Check(state->backend->FreePinned(held));
  };
  return {std::shared_ptr<void>(memory, release), memory, bytes};
}

std::shared_ptr<Event> Device::RecordEvent() const {
  Event* event = nullptr;
  if (!status().ok() || !Check(backend().RecordEvent(event))) return nullptr;
  return {event, [keeps_the_backend = state_](Event* held) { delete held; }};
}

absl::Status Device::Wait(const std::shared_ptr<Event>& event) const {
  PS_RETURN_IF_ERROR(status());
  ++state_->counts.waits;
  Check(event->Wait());
  return status();
}

absl::StatusOr<std::shared_ptr<Graph>> Device::Capture(
    absl::FunctionRef<absl::Status()> enqueue) const {
  if (!status().ok() || !Check(backend().BeginCapture())) return status();
  state_->captured.emplace();
  const absl::Status enqueued = enqueue();
  Graph* made = nullptr;
  Check(backend().EndCapture(made));
  std::shared_ptr<Graph> graph(
      made, [keeps_the_backend = state_,
             arrays = std::exchange(state_->captured, std::nullopt)](Graph* held) { delete held; });
  PS_RETURN_IF_ERROR(enqueued);
  PS_RETURN_IF_ERROR(status());
  return graph;
}

void Device::Replay(Graph& graph) const {
  if (status().ok()) CheckLaunch(graph.Launch());
}

void Device::UseStream(uintptr_t stream) const {
  if (status().ok()) Check(backend().UseStream(stream));
}

}  // namespace parashard
