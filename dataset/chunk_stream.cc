#include "dataset/chunk_stream.h"

#include <algorithm>
#include <utility>

namespace parashard {

ChunkStream::ChunkStream(std::vector<FileShare> shares, LoadOptions options)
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

ChunkStream::~ChunkStream() {
  stop_.Cancel(absl::CancelledError("the stream was closed"));
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

absl::Status ChunkStream::Read(size_t lane) {
  constexpr size_t kChunksAhead = 2;
  for (size_t file = lane; file < shares_.size(); file += lanes_.size()) {
    PS_ASSIGN_OR_RETURN(const auto reader, FileReader::Open(shares_[file], options_.read, stop_));
    if (reader == nullptr) continue;
    const auto origin =
        std::make_shared<const Origin>(Origin{shares_[file].file.path, reader->schema()});
    while (true) {
      PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
      if (!chunk) break;
      ParsedChunk parsed = reader->Parse(*chunk, options_.max_bad_rows);
      std::unique_lock lock(mutex_);
      changed_.wait(
          lock, [&] { return lanes_[lane].chunks.size() < kChunksAhead || !stop_.status().ok(); });
      PS_RETURN_IF_ERROR(stop_.status());
      lanes_[lane].chunks.emplace_back(origin, std::move(parsed));
      changed_.notify_all();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<ParsedChunk>> ChunkStream::Next(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  for (; !turns_.empty(); turns_.pop_front()) {
    Lane& lane = lanes_[turns_.front()];
    PS_RETURN_IF_ERROR(
        Await(changed_, lock, [&] { return !lane.chunks.empty() || lane.end; }, interrupt));
    if (!lane.chunks.empty()) break;
    PS_RETURN_IF_ERROR(*lane.end);
  }
  if (turns_.empty()) return std::nullopt;
  auto& chunks = lanes_[turns_.front()].chunks;
  auto& [origin, waiting] = chunks.front();
  if (!first_) first_ = origin;
  PS_RETURN_IF_ERROR(CheckSameColumns(origin->path, origin->schema, first_->path, first_->schema));
  PS_RETURN_IF_ERROR(options_.CheckBadRows(bad_row_count_, waiting));
  bad_row_count_ += waiting.bad_row_count;
  std::optional<ParsedChunk> chunk = std::move(waiting);
  chunks.pop_front();
  changed_.notify_all();
  turns_.push_back(turns_.front());
  turns_.pop_front();
  return chunk;
}

}  // namespace parashard
