#include "serving/batcher.h"

#include <condition_variable>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace parashard {

struct Batcher::Call {
  const Scorer& scorer;
  Samples& samples;
  uint64_t first_number;
  // It stays so if scoring throws.
  absl::StatusOr<std::vector<double>> scores = absl::ResourceExhaustedError("it is out of memory");
  bool is_done = false;
  std::condition_variable changed;
};

absl::StatusOr<std::vector<double>> Batcher::Score(const Scorer& scorer, Samples& samples,
                                                   uint64_t first_number) {
  Call own{scorer, samples, first_number};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&own);
  own.changed.wait(lock, [&] {
    return own.is_done || (free_cores_ > 0 && !waiting_.empty() && waiting_.front() == &own);
  });
  if (!own.is_done) {
    const std::vector<Call*> batch = TakeBatch();
    --free_cores_;
    WakeNext();
    lock.unlock();
    const absl::Cleanup finish = [&] {
      lock.lock();
      ++free_cores_;
      for (Call* call : batch) {
        call->is_done = true;
        call->changed.notify_one();
      }
      WakeNext();
    };
    Run(batch);
  }
  return std::move(own.scores);
}

size_t Batcher::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

std::vector<Batcher::Call*> Batcher::TakeBatch() {
  std::vector<Call*> batch;
  for (size_t size = 0; !waiting_.empty(); waiting_.pop_front()) {
    Call* next = waiting_.front();
    size += next->samples.size();
    if (!batch.empty() && (&next->scorer != &batch[0]->scorer || size > max_batch_size_)) break;
    batch.push_back(next);
  }
  return batch;
}

void Batcher::WakeNext() {
  if (free_cores_ > 0 && !waiting_.empty()) waiting_.front()->changed.notify_one();
}

void Batcher::Run(std::span<Call* const> batch) {
  const auto run_alone = [&] {
    for (Call* call : batch) call->scores = call->scorer.Score(call->samples, call->first_number);
  };
  if (batch.size() == 1) return run_alone();
  Samples joined(batch[0]->samples.dense_count, batch[0]->samples.slot_count);
  for (const Call* call : batch) {
    for (size_t row = 0; row < call->samples.size(); ++row) joined.Append(call->samples, row);
  }
  const absl::StatusOr<std::vector<double>> scores = batch[0]->scorer.Score(joined, 0);
  // One call's samples must not fail the others.
  if (absl::IsInvalidArgument(scores.status())) return run_alone();
  size_t first = 0;
  for (Call* call : batch) {
    if (!scores.ok()) {
      call->scores = scores.status();
      continue;
    }
    std::vector<double> own;
    for (size_t at = first; at < scores->size(); at += joined.size())
      own.insert(own.end(), &(*scores)[at], &(*scores)[at] + call->samples.size());
    first += call->samples.size();
    call->scores = std::move(own);
  }
}

}  // namespace parashard
