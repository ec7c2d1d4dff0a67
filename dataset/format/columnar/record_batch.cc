#include "dataset/format/columnar/record_batch.h"

#include <charconv>
#include <cmath>

namespace parashard {
namespace {

// As Python prints it: the fewest digits, and an exponent only for extreme magnitudes.
template <typename T>
char* Print(T value, Column::Scratch& scratch) {
  if (std::isnan(value)) return scratch.data();
  const bool is_fixed = value == 0 || (std::abs(value) >= T{1} / 10'000 && std::abs(value) < 1e16);
  return std::to_chars(scratch.begin(), scratch.end(), value,
                       is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
      .ptr;
}

}  // namespace

double Column::Number(size_t index) const {
  if (type == Type::kInt64) return Value<int64_t>(index);
  if (type == Type::kUint64) return Value<uint64_t>(index);
  return type == Type::kFloat ? Value<float>(index) : Value<double>(index);
}

std::string_view Column::Format(size_t index, Scratch& scratch) const {
  const auto print = [&](auto whole) {
    return std::to_chars(scratch.begin(), scratch.end(), whole);
  };
  if (type == Type::kInt64) return {scratch.data(), print(Value<int64_t>(index)).ptr};
  if (type == Type::kUint64) return {scratch.data(), print(Value<uint64_t>(index)).ptr};
  return {scratch.data(), type == Type::kFloat ? Print(Value<float>(index), scratch)
                                               : Print(Value<double>(index), scratch)};
}

Column Column::Constant(std::string_view text) {
  const std::array<int32_t, 2> offsets = {0, static_cast<int32_t>(text.size())};
  return {.size = 1,
          .values = Buffer::CopyOf<int32_t>(offsets),
          .text = Buffer::CopyOf(text),
          .is_constant = true};
}

}  // namespace parashard
