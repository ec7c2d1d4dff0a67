#include "communicator/local_dense_table.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "communicator/client/gpu_pass_client.h"
#include "communicator/client/whole_rows.h"
#include "table/optimizer/kernels.h"
#include "table/values.h"

namespace parashard {
namespace {

// Whole rows move with no lease, as nothing else writes the table.
constexpr uint64_t kNoPass = 0;

}  // namespace

LocalDenseTable::LocalDenseTable(TableClient& client, TableSpec spec)
    : client_(client),
      spec_(std::move(spec)),
      width_(WholeRowSize(spec_.row_size())),
      keys_(spec_.DenseKeys()),
      cache_(keys_.size() * width_) {
  rows_.reserve(keys_.size());
  for (const Key key : keys_) rows_.push_back(&cache_[key * width_]);
  std::ranges::sort(keys_, {}, Mix);
}

absl::StatusOr<std::vector<float>> LocalDenseTable::Fetch(const Interrupt& interrupt) {
  unwritten_steps_ = 0;
  std::vector<float> fetched(cache_.size());
  PS_RETURN_IF_ERROR(GpuPassClient(client_, kNoPass).Fetch(spec_, keys_, fetched, interrupt));
  std::vector<float> weights(keys_.size() * spec_.dim);
  for (size_t i = 0; i < keys_.size(); ++i) {
    std::copy_n(&fetched[i * width_], width_, rows_[keys_[i]]);
    std::copy_n(&fetched[i * width_], spec_.dim, &weights[keys_[i] * spec_.dim]);
  }
  return weights;
}

absl::Status LocalDenseTable::Step(std::span<const float> gradients, uint32_t samples,
                                   ThreadPool& pool, std::span<float> weights) {
  constexpr size_t kRowsPerTask = 128;
  constexpr size_t kRowsAtOnce = 4;
  PS_RETURN_IF_ERROR(CheckShape(spec_, ValueKind::kGradients, rows_.size(), gradients.size()));
  const size_t dim = spec_.dim;
  const float limit = LargestValue(spec_, ValueKind::kGradients);
  const float scale = 1.0F / std::max(samples, 1U);
  std::atomic<bool> is_refused = false;
  pool.ParallelFor((rows_.size() + kRowsPerTask - 1) / kRowsPerTask, [&](size_t task) {
    const size_t end = std::min(rows_.size(), (task + 1) * kRowsPerTask);
    // A few rows at a time are checked, updated and copied while they are in the L1 cache.
    for (size_t first = task * kRowsPerTask; first < end; first += kRowsAtOnce) {
      const auto rows = std::span(rows_).subspan(first, std::min(kRowsAtOnce, end - first));
      const std::span<const float> own = gradients.subspan(first * dim, rows.size() * dim);
      PrefetchFloats(own);
      PrefetchFloats({rows[0], rows.size() * width_});
      PrefetchFloats({&weights[first * dim], own.size()});
      if (FindOutOfRange(own, limit) < own.size()) {
        is_refused = true;
        return;
      }
      UpdateRows(spec_.optimizer, dim, rows, own.data(), scale);
      for (size_t i = 0; i < rows.size(); ++i)
        std::copy_n(rows[i], dim, &weights[(first + i) * dim]);
    }
  });
  if (is_refused) return CheckValues(spec_, ValueKind::kGradients, spec_.DenseKeys(), gradients);
  ++unwritten_steps_;
  return absl::OkStatus();
}

absl::Status LocalDenseTable::WriteBack() {
  if (unwritten_steps_ == 0) return absl::OkStatus();
  std::vector<float> written(cache_.size());
  for (size_t i = 0; i < keys_.size(); ++i) {
    float* row = rows_[keys_[i]];
    RowTail tail = TailOf(cache_, width_, keys_[i]);
    // A push counts one show for each row.
    tail.shows += unwritten_steps_;
    tail.is_admitted = tail.has_changed = 1;
    std::memcpy(row + width_ - kTailFloats, &tail, sizeof(tail));
    std::copy_n(row, width_, &written[i * width_]);
  }
  unwritten_steps_ = 0;
  return GpuPassClient(client_, kNoPass).WriteBack(spec_, keys_, written);
}

}  // namespace parashard
