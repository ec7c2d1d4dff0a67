#include "dataset/batch/sample_stream.h"

#include <algorithm>
#include <utility>

namespace parashard {

absl::StatusOr<bool> SampleStream::TakeChunk(const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(std::optional<ParsedChunk> chunk, chunks_.Next(interrupt));
  if (!chunk) return false;
  if (first_bad_row_.empty() && !chunk->bad_rows.empty()) first_bad_row_ = chunk->bad_rows[0];
  for (uint32_t row = 0; row < chunk->samples.size(); ++row) {
    samples_.push_back({static_cast<uint32_t>(blocks_.size()), row});
  }
  blocks_.push_back(std::move(chunk->samples));
  return true;
}

void SampleStream::DropUsed() {
  samples_.erase(samples_.begin(),
                 samples_.begin() + static_cast<ptrdiff_t>(std::exchange(used_, 0)));
  const uint32_t consumed_blocks = samples_.empty() ? blocks_.size() : samples_[0].block;
  blocks_.erase(blocks_.begin(), blocks_.begin() + consumed_blocks);
  for (SampleRef& sample : samples_) sample.block -= consumed_blocks;
}

absl::StatusOr<std::span<const SampleRef>> SampleStream::Next(size_t count,
                                                              const Interrupt& interrupt) {
  for (bool has_more = true; has_more && samples_.size() - used_ < count;) {
    DropUsed();
    PS_ASSIGN_OR_RETURN(has_more, TakeChunk(interrupt));
  }
  count = std::min(count, samples_.size() - used_);
  return std::span<const SampleRef>(samples_).subspan(std::exchange(used_, used_ + count), count);
}

}  // namespace parashard
