#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "common/status.h"
#include "dataset/schema/samples.h"

namespace parashard {

// Thread-safe.
class Scorer {
 public:
  virtual ~Scorer() = default;

  // May change `samples`. Returns the scores as [labels, samples]. An error that the samples are to
  // blame for is InvalidArgument, and numbers them from `first_number`.
  virtual absl::StatusOr<std::vector<double>> Score(Samples& samples,
                                                    uint64_t first_number) const = 0;
};

// Dynamic batching with no delay: a call is scored at once if a core is free, and the calls that
// have had to wait are scored together, in the order of their arrival. A batch is scored on the
// thread of one of its calls. Thread-safe.
class Batcher {
 public:
  Batcher(int cores, size_t max_batch_size) : free_cores_(cores), max_batch_size_(max_batch_size) {}

  // As Scorer::Score. Only calls with the same scorer share a batch.
  absl::StatusOr<std::vector<double>> Score(const Scorer& scorer, Samples& samples,
                                            uint64_t first_number);

  size_t waiting() const;

 private:
  struct Call;

  // These two need the mutex.
  std::vector<Call*> TakeBatch();
  void WakeNext();
  static void Run(std::span<Call* const> batch);

  mutable std::mutex mutex_;
  int free_cores_;
  const size_t max_batch_size_;
  std::deque<Call*> waiting_;
};

}  // namespace parashard
