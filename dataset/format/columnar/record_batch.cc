#include "dataset/format/columnar/record_batch.h"

namespace parashard {

double Column::Number(size_t index) const {
  if (type == Type::kInt64) return Value<int64_t>(index);
  if (type == Type::kUint64) return Value<uint64_t>(index);
  return type == Type::kFloat ? Value<float>(index) : Value<double>(index);
}

std::string_view Column::Format(size_t index, Scratch& scratch) const {
  if (type == Type::kInt64) return Print(Value<int64_t>(index), scratch);
  if (type == Type::kUint64) return Print(Value<uint64_t>(index), scratch);
  return type == Type::kFloat ? Print(Value<float>(index), scratch)
                              : Print(Value<double>(index), scratch);
}

Column Column::Constant(std::string_view text) {
  const std::array<int32_t, 2> offsets = {0, static_cast<int32_t>(text.size())};
  return {.size = 1,
          .values = Buffer::CopyOf<int32_t>(offsets),
          .text = Buffer::CopyOf(text),
          .is_constant = true};
}

}  // namespace parashard
