#include "dataset/sample_stream.h"

#include <algorithm>
#include <utility>

namespace parashard {

SampleStream::SampleStream(std::vector<FileShare> shares, LoadOptions options)
    : shares_(std::move(shares)),
      options_(std::move(options)),
      lanes_(std::min<size_t>(shares_.size(), options_.threads)) {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    turns_.push_back(lane);
    readers_.emplace_back([this, lane] {
      const absl::Status end = Read(lane);
      const std::lock_guard lock(mutex_);
      lanes_[lane].end = end;
      changed_.notify_all();
    });
  }
}

SampleStream::~SampleStream() {
  stop_.Cancel(absl::CancelledError("the stream was closed"));
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

absl::Status SampleStream::Read(size_t lane) {
  constexpr size_t kChunksAhead = 2;
  for (size_t file = lane; file < shares_.size(); file += lanes_.size()) {
    PS_ASSIGN_OR_RETURN(const auto reader, FileReader::Open(shares_[file], options_.read, stop_));
    while (reader != nullptr) {
      PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
      if (!chunk) break;
      ParsedChunk parsed = reader->Parse(*chunk, options_.max_bad_rows);
      std::unique_lock lock(mutex_);
      changed_.wait(
          lock, [&] { return lanes_[lane].chunks.size() < kChunksAhead || !stop_.status().ok(); });
      PS_RETURN_IF_ERROR(stop_.status());
      lanes_[lane].chunks.push_back(std::move(parsed));
      changed_.notify_all();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> SampleStream::TakeChunk(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  for (; !turns_.empty(); turns_.pop_front()) {
    Lane& lane = lanes_[turns_.front()];
    PS_RETURN_IF_ERROR(
        Await(changed_, lock, [&] { return !lane.chunks.empty() || lane.end; }, interrupt));
    if (!lane.chunks.empty()) break;
    PS_RETURN_IF_ERROR(*lane.end);
  }
  if (turns_.empty()) return false;
  std::deque<ParsedChunk>& chunks = lanes_[turns_.front()].chunks;
  ParsedChunk& chunk = chunks.front();
  if (bad_row_count_ + chunk.bad_row_count > options_.max_bad_rows) {
    return TooManyBadRows(chunk.bad_rows.back(), options_.max_bad_rows, options_.limit_name);
  }
  bad_row_count_ += chunk.bad_row_count;
  if (first_bad_row_.empty() && !chunk.bad_rows.empty()) first_bad_row_ = chunk.bad_rows[0];
  for (uint32_t row = 0; row < chunk.samples.size(); ++row) {
    samples_.push_back({static_cast<uint32_t>(blocks_.size()), row});
  }
  blocks_.push_back(std::move(chunk.samples));
  chunks.pop_front();
  changed_.notify_all();
  turns_.push_back(turns_.front());
  turns_.pop_front();
  return true;
}

void SampleStream::DropUsed() {
  samples_.erase(samples_.begin(),
                 samples_.begin() + static_cast<ptrdiff_t>(std::exchange(used_, 0)));
  const uint32_t finished = samples_.empty() ? blocks_.size() : samples_[0].block;
  blocks_.erase(blocks_.begin(), blocks_.begin() + finished);
  for (SampleRef& sample : samples_) sample.block -= finished;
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
