#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/status.h"
#include "table/lifecycle/admission.h"
#include "table/lifecycle/initializer.h"
#include "table/optimizer/optimizer.h"

namespace parashard {

struct TableSpec {
  static constexpr uint32_t kMaxDim = 65536;
  static constexpr size_t kMaxNameSize = 200;

  // A dense table is an array split into rows of kDenseRowSize values, whose keys count from 0;
  // zeros pad the last. So it is sharded, updated and saved just as a sparse table is.
  static constexpr uint32_t kDenseRowSize = 256;
  static TableSpec Dense(std::string name, uint64_t size, const Optimizer& optimizer);

  absl::Status Validate() const;
  // Checks that a client that asks for `wanted` may use this table. The error shows what differs.
  // The learning rate may differ, as it changes during training.
  absl::Status CheckAttach(const TableSpec& wanted) const;
  // Whether this table can go on as `wanted`, which may also have another admission and seed.
  absl::Status CheckTune(TableSpec wanted) const {
    wanted.initializer.seed = initializer.seed;
    wanted.admission = admission;
    return CheckAttach(wanted);
  }

  bool is_dense() const { return dense_size > 0; }
  uint64_t dense_rows() const { return (dense_size + kDenseRowSize - 1) / kDenseRowSize; }
  // Of a dense table: the keys of all its rows.
  std::vector<uint64_t> DenseKeys() const;
  // The floats of one row: weights, then optimizer state.
  size_t row_size() const { return dim + optimizer.StateSize(dim); }
  bool operator==(const TableSpec&) const = default;

  std::string name;
  uint32_t dim = 0;
  Optimizer optimizer;
  Initializer initializer;
  uint64_t dense_size = 0;  // 0 for a sparse table.
  Admission admission;
};

}  // namespace parashard
