#pragma once

#include <deque>
#include <span>
#include <vector>

#include "dataset/features/raw_rows.h"
#include "dataset/format/columnar/record_batch.h"
#include "model/card.h"
#include "serving/http/tensor.h"

namespace parashard::http {

// A request's inputs as the columns of a model. Not thread-safe.
class InputColumns {
 public:
  // Inputs that the model does not read are left alone, so that a column can be dropped from a
  // model that is in service. Both arguments must outlive the result.
  static absl::StatusOr<InputColumns> Match(const ModelCard& card, std::span<const Tensor> inputs);

  // The samples that the rows [first, first + count) would give in a file.
  absl::StatusOr<Samples> Read(size_t first, size_t count);

 private:
  // Where a dense value is in each row of a tensor, which is null for an input that may be left
  // out.
  struct DenseSource {
    const Tensor* tensor;
    size_t place;
  };

  explicit InputColumns(const ModelCard& card) : card_(card) {}

  std::string_view TextOf(const Cell& cell);
  absl::Status AddIds(const Tensor& tensor, size_t row, RawRows& rows);

  const ModelCard& card_;
  std::vector<DenseSource> dense_;
  std::vector<const Tensor*> slots_;
  std::deque<Column::Scratch> printed_numbers_;
};

}  // namespace parashard::http
