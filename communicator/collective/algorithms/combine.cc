#include "communicator/collective/algorithms/combine.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>

namespace parashard {
namespace {

struct Bfloat16 {
  // Rounds to the nearest, and ties to even.
  explicit Bfloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = wide + 0x7fff + ((wide >> 16) & 1);
    bits = (value != value ? wide | 0x400000 : rounded) >> 16;  // NOLINT(misc-redundant-expression)
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// Works through blocks that stay in the first-level cache, holding their values as `Wide`.
template <typename Stored, typename Wide, typename Step, typename Finish = std::identity>
void Fold(std::span<const Buffer> inputs, const Buffer& output, Step step, Finish finish = {}) {
  constexpr size_t kBlock = 512;
  const std::span<Stored> results = output.As<Stored>();
  Wide partial[kBlock];
  for (size_t first = 0; first < results.size(); first += kBlock) {
    const size_t count = std::min(kBlock, results.size() - first);
    const auto block = [&](size_t input) { return inputs[input].As<Stored>().data() + first; };
    const Stored* left = block(0);
    const Stored* right = block(1);
    for (size_t i = 0; i < count; ++i) {
      partial[i] = step(static_cast<Wide>(left[i]), static_cast<Wide>(right[i]));
    }
    for (size_t input = 2; input < inputs.size(); ++input) {
      right = block(input);
      for (size_t i = 0; i < count; ++i) partial[i] = step(partial[i], static_cast<Wide>(right[i]));
    }
    Stored* result = results.data() + first;
    for (size_t i = 0; i < count; ++i) result[i] = static_cast<Stored>(finish(partial[i]));
  }
}

// `Wrapping` holds sums and products, `Ordered` compares, and `Accumulator` holds a sum to be
// divided.
template <typename Stored, typename Wrapping, typename Ordered = Wrapping,
          typename Accumulator = Wrapping>
void CombineAs(ReduceOp op, std::span<const Buffer> inputs, const Buffer& output) {
  // NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
  const auto larger = [](Ordered a, Ordered b) { return b > a || b != b ? b : a; };
  const auto smaller = [](Ordered a, Ordered b) { return b < a || b != b ? b : a; };
  // NOLINTEND(misc-redundant-expression)
  const auto count = static_cast<Accumulator>(inputs.size());
  switch (op) {
    case ReduceOp::kSum:
      return Fold<Stored, Wrapping>(inputs, output, std::plus());
    case ReduceOp::kProd:
      return Fold<Stored, Wrapping>(inputs, output, std::multiplies());
    case ReduceOp::kMax:
      return Fold<Stored, Ordered>(inputs, output, larger);
    case ReduceOp::kMin:
      return Fold<Stored, Ordered>(inputs, output, smaller);
    case ReduceOp::kAvg:
      return Fold<Stored, Accumulator>(inputs, output, std::plus(),
                                       [=](Accumulator sum) { return sum / count; });
  }
}

void CombineAny(DataType type, ReduceOp op, std::span<const Buffer> inputs, const Buffer& output) {
  switch (type) {
    case DataType::kFloat16:
      return CombineAs<_Float16, float>(op, inputs, output);
    case DataType::kBfloat16:
      return CombineAs<Bfloat16, float>(op, inputs, output);
    case DataType::kFloat32:
      return CombineAs<float, float>(op, inputs, output);
    case DataType::kFloat64:
      return CombineAs<double, double>(op, inputs, output);
    case DataType::kInt32:
      return CombineAs<int32_t, uint32_t, int32_t, int64_t>(op, inputs, output);
    case DataType::kInt64:
      return CombineAs<int64_t, uint64_t, int64_t, __int128_t>(op, inputs, output);
    case DataType::kUint8:
      return CombineAs<uint8_t, uint8_t, uint8_t, uint32_t>(op, inputs, output);
  }
}

// The same code and the same bits, with wider vectors and float16 conversions in hardware.
[[gnu::target("avx2,f16c"), gnu::flatten]] void CombineWithAvx2(DataType type, ReduceOp op,
                                                                std::span<const Buffer> inputs,
                                                                const Buffer& output) {
  CombineAny(type, op, inputs, output);
}

}  // namespace

void Combine(DataType type, ReduceOp op, std::span<const Buffer> inputs, const Buffer& output) {
  if (inputs.size() == 1) return inputs[0].CopyTo(output);
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
  (has_avx2 ? CombineWithAvx2 : CombineAny)(type, op, inputs, output);
}

}  // namespace parashard
