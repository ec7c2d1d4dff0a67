#include "gpu/ranks/pass_ranks.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "communicator/collective/swap_buffers.h"
#include "gpu/nccl/device_group.h"

namespace parashard {
namespace {

using Numbers = PassRanks::Numbers;

Tensor BytesOf(Buffer buffer) {
  return {DataType::kUint8, {static_cast<int64_t>(buffer.size())}, std::move(buffer)};
}

std::vector<Tensor> Split(const Buffer& buffer, const Numbers& counts, size_t run_bytes) {
  std::vector<Tensor> pieces;
  size_t first = 0;
  for (const uint64_t count : counts) {
    pieces.push_back(BytesOf(buffer.Slice(first, count * run_bytes)));
    first += count * run_bytes;
  }
  return pieces;
}

size_t Total(const Numbers& counts) { return std::reduce(counts.begin(), counts.end()); }

std::vector<Tensor> AllocateLists(const Numbers& counts) {
  return Split(Buffer::Allocate<uint64_t>(Total(counts)), counts, sizeof(uint64_t));
}

std::vector<Numbers> NumbersIn(const std::vector<Tensor>& tensors) {
  std::vector<Numbers> lists;
  lists.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const std::span<const uint64_t> numbers = tensor.data.As<uint64_t>();
    lists.emplace_back(numbers.begin(), numbers.end());
  }
  return lists;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PassRanks>> PassRanks::Join(Device device, World* world,
                                                           const Interrupt& interrupt) {
  const bool has_gpu = device.backend().links() != nullptr;
  std::unique_ptr<PassRanks> ranks(new PassRanks(device, world));
  PS_ASSIGN_OR_RETURN(const auto kinds, ranks->Gather({has_gpu}, interrupt));
  const auto with = std::ranges::find(kinds, Numbers{1});
  const auto without = std::ranges::find(kinds, Numbers{0});
  if (with != kinds.end() && without != kinds.end()) {
    return Refused("use_ps_gpu needs one kind of device, but trainer ", with - kinds.begin(),
                   " has a GPU and trainer ", without - kinds.begin(), " has none");
  }
  if (has_gpu && world != nullptr) {
    ranks->device_group_ = std::make_unique<DeviceGroup>(*world, world->all(), std::move(device),
                                                         DeviceGroup::Checks::kNone);
  }
  return ranks;
}

absl::StatusOr<std::vector<Numbers>> PassRanks::Gather(const Numbers& own,
                                                       const Interrupt& interrupt) {
  if (count() == 1) return std::vector<Numbers>{own};
  const std::vector<Tensor> all = AllocateLists(Numbers(count(), own.size()));
  PS_RETURN_IF_ERROR(
      world_->all().AllGather(all, BytesOf(Buffer::CopyOf<uint64_t>(own)))->Wait(interrupt));
  return NumbersIn(all);
}

absl::Status PassRanks::Agree(const absl::Status& own, const Interrupt& interrupt) {
  if (count() == 1) return own;
  constexpr size_t kMaxText = 1024;
  // The code, and then the message with zeros after it.
  Numbers record(2 + kMaxText / sizeof(uint64_t));
  record[0] = own.raw_code();
  own.message().copy(reinterpret_cast<char*>(&record[1]), kMaxText);
  const absl::StatusOr<std::vector<Numbers>> all = Gather(record, interrupt);
  PS_RETURN_IF_ERROR(own);
  PS_RETURN_IF_ERROR(all.status());
  for (uint32_t other = 0; other < count(); ++other) {
    Numbers told = (*all)[other];
    if (told[0] == 0) continue;
    told.back() = 0;
    return {static_cast<absl::StatusCode>(told[0]),
            absl::StrCat("trainer ", other, ": ", reinterpret_cast<const char*>(&told[1]))};
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Numbers>> PassRanks::Swap(std::vector<Numbers> lists,
                                                     const Interrupt& interrupt) {
  if (count() == 1) return lists;
  std::vector<Buffer> sent;
  sent.reserve(lists.size());
  for (Numbers& list : lists) sent.push_back(Buffer::CopyOf<uint64_t>(std::exchange(list, {})));
  PS_ASSIGN_OR_RETURN(const std::vector<Buffer> received,
                      SwapBuffers(world_->all(), std::move(sent), interrupt));
  for (size_t other = 0; other < lists.size(); ++other) {
    const std::span<const uint64_t> numbers = received[other].As<uint64_t>();
    lists[other].assign(numbers.begin(), numbers.end());
  }
  return lists;
}

TaskPtr PassRanks::StartAllToAll(const Buffer& sent, const Numbers& sent_sizes,
                                 const Buffer& received, const Numbers& received_sizes) {
  return devices().AllToAll(Split(received, received_sizes, 1), Split(sent, sent_sizes, 1));
}

absl::Status PassRanks::Sum(const DeviceArray<float>& values, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(device_.status());
  if (count() == 1) return absl::OkStatus();
  const Tensor tensor{DataType::kFloat32, {static_cast<int64_t>(values.size())}, values.buffer()};
  return devices().AllReduce(tensor)->Wait(interrupt);
}

void PassRanks::Abort(const absl::Status& reason) {
  if (world_ == nullptr) return;
  world_->Break(absl::UnavailableError(
      absl::StrCat("trainer ", rank(), " has left the pass: ", reason.message())));
  device_group_.reset();
}

}  // namespace parashard
