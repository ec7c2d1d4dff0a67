#include "dataset/chunk_stream.h"

#include <algorithm>
#include <utility>

namespace parashard {

ChunkStream::ChunkStream(std::vector<FileShare> shares, LoadOptions options)
    : shares_(std::move(shares)),
      options_(std::move(options)),
      queues_(std::min<size_t>(shares_.size(), options_.threads)) {
  for (size_t thread = 0; thread < queues_.size(); ++thread) {
    round_robin_.push_back(thread);
    readers_.emplace_back([this, thread] {
      const absl::Status end = Read(thread);
      const std::lock_guard lock(mutex_);
      queues_[thread].end = end;
      changed_.notify_all();
    });
  }
}

ChunkStream::~ChunkStream() {
  stop_.Cancel(absl::CancelledError("the stream was closed"));
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

absl::Status ChunkStream::Read(size_t thread) {
  constexpr size_t kChunksAhead = 2;
  for (size_t file = thread; file < shares_.size(); file += queues_.size()) {
    PS_ASSIGN_OR_RETURN(const auto reader, FileReader::Open(shares_[file], options_.read, stop_));
    if (reader == nullptr) continue;
    const auto origin =
        std::make_shared<const Origin>(Origin{shares_[file].file.path, reader->schema()});
    while (true) {
      PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
      if (!chunk) break;
      ParsedChunk parsed = reader->Parse(*chunk, options_.max_bad_rows);
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] {
        return queues_[thread].chunks.size() < kChunksAhead || !stop_.status().ok();
      });
      PS_RETURN_IF_ERROR(stop_.status());
      queues_[thread].chunks.emplace_back(origin, std::move(parsed));
      changed_.notify_all();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<ParsedChunk>> ChunkStream::Next(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  for (; !round_robin_.empty(); round_robin_.pop_front()) {
    ReaderQueue& queue = queues_[round_robin_.front()];
    PS_RETURN_IF_ERROR(
        Await(changed_, lock, [&] { return !queue.chunks.empty() || queue.end; }, interrupt));
    if (!queue.chunks.empty()) break;
    PS_RETURN_IF_ERROR(*queue.end);
  }
  if (round_robin_.empty()) return std::nullopt;
  auto& chunks = queues_[round_robin_.front()].chunks;
  auto& [origin, front] = chunks.front();
  if (!first_) first_ = origin;
  PS_RETURN_IF_ERROR(CheckSameColumns(origin->path, origin->schema, first_->path, first_->schema));
  PS_RETURN_IF_ERROR(options_.CheckBadRows(bad_row_count_, front));
  bad_row_count_ += front.bad_row_count;
  std::optional<ParsedChunk> chunk = std::move(front);
  chunks.pop_front();
  changed_.notify_all();
  round_robin_.push_back(round_robin_.front());
  round_robin_.pop_front();
  return chunk;
}

}  // namespace parashard
