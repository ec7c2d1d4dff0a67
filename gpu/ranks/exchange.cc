#include "gpu/ranks/exchange.h"

#include <numeric>
#include <utility>

namespace parashard {

using kernels::CopyRanges;

Exchange::Exchange(PassRanks& ranks, std::vector<Array> arrays)
    : ranks_(ranks), arrays_(std::move(arrays)) {
  for (const Array& array : arrays_) {
    const size_t count = std::reduce(array.received_counts.begin(), array.received_counts.end());
    received_.push_back(ranks_.device().Allocate<char>(count * array.entry_bytes).buffer());
  }
  out_ = Arrange(Direction::kOut);
  in_ = Arrange(Direction::kIn);
}

Exchange::Messages Exchange::Arrange(Direction direction) const {
  const bool is_out = direction == Direction::kOut;
  const auto bytes_of = [&](size_t array, uint32_t trainer) {
    const Array& own = arrays_[array];
    return (is_out ? own.sent_counts : own.received_counts)[trainer] * own.entry_bytes;
  };
  const Device& device = ranks_.device();
  Messages messages{.sizes = Numbers(ranks_.count())};
  for (uint32_t trainer = 0; trainer < ranks_.count(); ++trainer) {
    for (size_t array = 0; array < arrays_.size(); ++array) {
      messages.sizes[trainer] += bytes_of(array, trainer);
    }
  }
  messages.memory =
      device.Allocate<char>(std::reduce(messages.sizes.begin(), messages.sizes.end())).buffer();
  if (!device.status().ok()) return messages;

  std::vector<CopyRanges::Range> ranges;
  auto* in_message = reinterpret_cast<uint32_t*>(messages.memory.data());
  std::vector<size_t> words_so_far(arrays_.size());
  for (uint32_t trainer = 0; trainer < ranks_.count(); ++trainer) {
    for (size_t array = 0; array < arrays_.size(); ++array) {
      const size_t words = bytes_of(array, trainer) / sizeof(uint32_t);
      if (words == 0) continue;
      const Buffer& whole = is_out ? arrays_[array].sent : received_[array];
      uint32_t* in_array = reinterpret_cast<uint32_t*>(whole.data()) + words_so_far[array];
      ranges.push_back(
          {is_out ? in_array : in_message, is_out ? in_message : in_array, words, messages.chunks});
      messages.chunks += (words - 1) / CopyRanges::kChunkWords + 1;
      words_so_far[array] += words;
      in_message += words;
    }
  }
  messages.ranges = device.Upload(ranges);
  return messages;
}

void Exchange::Copy(const Messages& messages) const {
  Launch(ranks_.device(), messages.chunks, CopyRanges::kLanes,
         CopyRanges{messages.ranges.data(), static_cast<uint32_t>(messages.ranges.size())});
}

absl::Status Exchange::Start() {
  Copy(out_);
  PS_RETURN_IF_ERROR(ranks_.device().status());
  task_ = ranks_.StartAllToAll(out_.memory, out_.sizes, in_.memory, in_.sizes);
  return absl::OkStatus();
}

absl::Status Exchange::Finish(const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(std::exchange(task_, nullptr)->Wait(interrupt));
  Copy(in_);
  return ranks_.device().status();
}

}  // namespace parashard
