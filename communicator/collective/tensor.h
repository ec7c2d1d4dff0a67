#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/buffer.h"
#include "communicator/collective/arithmetic.h"

namespace parashard {

inline constexpr std::array<std::string_view, 7> kDataTypeNames = {
    "float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8"};

inline std::string_view NameOf(DataType type) { return kDataTypeNames[static_cast<size_t>(type)]; }

inline size_t SizeOf(DataType type) {
  return std::array<size_t, 7>{2, 2, 4, 8, 4, 8, 1}[static_cast<size_t>(type)];
}

inline constexpr std::array<std::string_view, 5> kReduceOpNames = {"SUM", "MAX", "MIN", "PROD",
                                                                   "AVG"};

// Contiguous values, aligned to their size. Copies share the memory, which lies wherever the group
// that is given the tensor needs it. `data` must own it, as a transport may hold on to it for a
// moment after an operation has ended.
struct Tensor {
  static Tensor Allocate(DataType type, std::vector<int64_t> shape) {
    Tensor tensor{type, std::move(shape)};
    tensor.data = Buffer::Allocate(tensor.count() * SizeOf(type));
    return tensor;
  }

  size_t count() const {
    return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
  }

  // "float32[2, 3]".
  std::string Describe() const {
    return absl::StrCat(NameOf(type), "[", absl::StrJoin(shape, ", "), "]");
  }

  DataType type = DataType::kFloat32;
  std::vector<int64_t> shape;
  Buffer data;
};

}  // namespace parashard
