#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "communicator/client/gpu_pass_client.h"
#include "communicator/client/whole_rows.h"
#include "table/optimizer/kernels.h"
#include "table/row_initializer.h"

namespace parashard {

inline std::vector<Key> InPassOrder(std::vector<Key> keys) {
  std::ranges::sort(keys, {}, Mix);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

// Whole rows as a trainer holds them.
struct HeldRows {
  HeldRows(TableSpec table, std::vector<Key> any_keys)
      : spec(std::move(table)),
        keys(InPassOrder(std::move(any_keys))),
        width(WholeRowSize(spec.row_size())),
        rows(keys.size() * width, NAN) {}

  absl::Status Fetch(GpuPassClient& pass) { return pass.Fetch(spec, keys, rows, nullptr); }
  absl::Status WriteBack(GpuPassClient& pass) const { return pass.WriteBack(spec, keys, rows); }

  RowTail Tail(size_t i) const { return TailOf(rows, width, i); }
  void SetTail(size_t i, RowTail tail) {
    std::memcpy(&rows[(i + 1) * width - kTailFloats], &tail, sizeof(tail));
  }

  // What a push does to one key.
  void Step(size_t i, const float* gradient, Counts counts) {
    RowTail tail = Tail(i);
    tail = {tail.shows + counts.shows, tail.clicks + counts.clicks, tail.is_admitted, 1};
    if (spec.admission.Admits(RowInitializer(spec).SeedOf(keys[i]), tail.shows)) {
      tail.is_admitted = 1;
    }
    SetTail(i, tail);
    float* row = &rows[i * width];
    if (tail.is_admitted == 1) UpdateRows(spec.optimizer, spec.dim, {&row, 1}, gradient, 1);
  }

  void StepAll(float gradient) {
    const std::vector<float> gradients(spec.dim, gradient);
    for (size_t i = 0; i < keys.size(); ++i) Step(i, gradients.data(), kOneShow);
  }

  TableSpec spec;
  std::vector<Key> keys;
  size_t width;
  std::vector<float> rows;
};

}  // namespace parashard
