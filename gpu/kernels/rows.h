#pragma once

// How a device holds a table's rows, and the way to and from the whole rows of table/whole_row.h.

#include <cmath>

#include "gpu/kernels/basics.h"
#include "table/optimizer/rule_constants.h"

namespace parashard::kernels {

// The weights, and each part of the optimizer's state that has a value for each weight.
constexpr uint32_t VectorsOf(OptimizerKind kind) {
  if (kind == OptimizerKind::kAdam || kind == OptimizerKind::kFtrl) return 3;
  return kind == OptimizerKind::kAdagrad || kind == OptimizerKind::kPaddleStdAdagrad ? 2 : 1;
}

// A row is its vectors, each padded with zeros to whole quads, and then a quad for the rest of its
// state, if there is any. The tails lie apart, so that rows of the usual sizes fill cache lines.
struct RowLayout {
  constexpr uint32_t quads() const { return QuadsOf(dim); }
  constexpr uint32_t stride() const { return vectors * quads() + QuadsOf(scalars); }
  constexpr uint32_t row_size() const { return vectors * dim + scalars; }

  uint32_t dim;
  uint32_t vectors;
  uint32_t scalars;  // Up to four.
};

struct Rows {
  PS_HOST_DEVICE Quad* operator[](uint32_t index) const {
    return values + size_t{index} * layout.stride();
  }

  RowLayout layout;
  Quad* values;
  Quad* tails;  // Each is a RowTail.
};

// Where the weights of a list of ids are.
struct RowView {
  // Zeros for the padding.
  PS_HOST_DEVICE Quad At(uint32_t place, uint32_t quad) const {
    if (place == kNoIndex) return {};
    if (tails != nullptr && std::bit_cast<RowTail>(tails[place]).is_admitted == 0) return {};
    return rows[size_t{place} * stride + quad];
  }
  // For a view with no padding and no tails.
  PS_HOST_DEVICE const float* operator[](uint32_t id) const {
    return reinterpret_cast<const float*>(rows + size_t{places[id]} * stride);
  }

  const Quad* rows;
  uint32_t stride;
  const uint32_t* places;
  const Quad* tails;  // If there are any, a key that has no row gives zeros.
};

// Items: whole rows. Lanes: the floats of a row on the device, and then those of its tail.
struct ImportRows {
  PS_HOST_DEVICE void operator()(uint32_t item, uint32_t lane) const {
    const RowLayout& layout = rows.layout;
    const float* from = whole + item * WholeRowSize(layout.row_size());
    if (lane >= 4 * layout.stride()) {
      const uint32_t field = lane - 4 * layout.stride();
      const bool is_change_flag = field == offsetof(RowTail, has_changed) / sizeof(float);
      rows.tails[indexes[item]].values[field] =
          is_change_flag ? 0 : from[PaddedToFour(layout.row_size()) + field];
      return;
    }
    const uint32_t vector = lane / (4 * layout.quads());
    const uint32_t column = lane % (4 * layout.quads());
    const bool is_padding = column >= (vector < layout.vectors ? layout.dim : layout.scalars);
    rows[indexes[item]][lane / 4].values[lane % 4] =
        is_padding ? 0 : from[vector * layout.dim + column];
  }

  const float* whole;
  const uint32_t* indexes;
  Rows rows;
};

// Items: whole rows. Lanes: their floats.
struct ExportRows {
  PS_HOST_DEVICE void operator()(uint32_t item, uint32_t lane) const {
    const RowLayout& layout = rows.layout;
    float& to = whole[item * WholeRowSize(layout.row_size()) + lane];
    if (lane >= layout.row_size()) {
      const uint32_t tail = PaddedToFour(layout.row_size());
      to = lane < tail ? 0 : rows.tails[indexes[item]].values[lane - tail];
      return;
    }
    const uint32_t vector = std::min(lane / layout.dim, layout.vectors);
    const uint32_t column = lane - vector * layout.dim;
    to = rows[indexes[item]][vector * layout.quads() + column / 4].values[column % 4];
  }

  Rows rows;
  const uint32_t* indexes;
  float* whole;
};

// Items: rows. Lanes: their quads, and then the tail. Reports rows that are not finite.
struct CheckRows {
  PS_HOST_DEVICE void operator()(uint32_t index, uint32_t lane) const {
    const Quad quad = lane < rows.layout.stride() ? rows[index][lane] : rows.tails[index];
    bool is_finite = true;
    for (const float value : quad.values) is_finite &= fabsf(value) < INFINITY;
    if (!is_finite) Report(faults->bad_row, Pair{index, 0}.word());
  }

  Rows rows;
  Faults* faults;
};

}  // namespace parashard::kernels
