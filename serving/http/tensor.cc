#include "serving/http/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "simdjson.h"

namespace parashard::http {
namespace {

using simdjson::dom::element;
using Kind = Datatype::Kind;

template <typename Stored>
Stored Load(const char* value) {
  Stored stored;
  std::memcpy(&stored, value, sizeof(stored));
  return stored;
}

template <typename Stored, typename Kept>
constexpr Datatype Number(std::string_view name, Kind kind) {
  return {name, kind, sizeof(Stored),
          [](const char* value) { return Cell(static_cast<Kept>(Load<Stored>(value))); }};
}

Cell BoolCell(bool value) { return std::string_view(value ? "true" : "false"); }

constexpr Datatype kDatatypes[] = {
    {"BYTES", Kind::kBytes, 4, nullptr},
    {"BOOL", Kind::kBool, 1, [](const char* value) { return BoolCell(*value != 0); }},
    Number<int8_t, int64_t>("INT8", Kind::kInteger),
    Number<int16_t, int64_t>("INT16", Kind::kInteger),
    Number<int32_t, int64_t>("INT32", Kind::kInteger),
    Number<int64_t, int64_t>("INT64", Kind::kInteger),
    Number<uint8_t, int64_t>("UINT8", Kind::kInteger),
    Number<uint16_t, int64_t>("UINT16", Kind::kInteger),
    Number<uint32_t, int64_t>("UINT32", Kind::kInteger),
    Number<uint64_t, uint64_t>("UINT64", Kind::kInteger),
    Number<_Float16, float>("FP16", Kind::kFloat),
    {"BF16", Kind::kFloat, 2,
     [](const char* value) {
       return Cell(std::bit_cast<float>(uint32_t{Load<uint16_t>(value)} << 16));
     }},
    Number<float, float>("FP32", Kind::kFloat),
    Number<double, double>("FP64", Kind::kDouble),
};

// Nothing if the value is not of that kind.
std::optional<Cell> CellOf(const element& value, Kind kind) {
  using enum simdjson::dom::element_type;
  const simdjson::dom::element_type type = value.type();
  if (type == NULL_VALUE) return Cell();
  if (kind == Kind::kBytes && type == STRING) return value.get_string().value_unsafe();
  if (kind == Kind::kBool && type == BOOL) return BoolCell(value.get_bool().value_unsafe());
  if (kind == Kind::kInteger && type == INT64) return value.get_int64().value_unsafe();
  if (kind == Kind::kInteger && type == UINT64) return value.get_uint64().value_unsafe();
  if (!value.is_number()) return std::nullopt;
  if (kind == Kind::kFloat) return static_cast<float>(value.get_double().value_unsafe());
  return kind == Kind::kDouble ? std::optional<Cell>(value.get_double().value_unsafe())
                               : std::nullopt;
}

absl::Status WrongCount(const Tensor& tensor, std::string_view found) {
  return Invalid("its shape has ", Counted(tensor.size(), "value"), ", but its data has ", found);
}

absl::Status AddCells(const simdjson::dom::array& values, Tensor& tensor) {
  for (const element value : values) {
    if (value.is_array()) {
      PS_RETURN_IF_ERROR(AddCells(value.get_array().value_unsafe(), tensor));
      continue;
    }
    if (tensor.cells.size() == tensor.size()) return WrongCount(tensor, "more");
    const std::optional<Cell> cell = CellOf(value, tensor.datatype->kind);
    if (!cell) {
      const std::string shown = value.is_string()
                                    ? "the text " + Quoted(value.get_string().value_unsafe())
                                : value.is_object() ? "an object"
                                                    : simdjson::minify(value);
      return Invalid("value ", tensor.cells.size(), " is ", shown,
                     ", which is not of its datatype ", tensor.datatype->name);
    }
    tensor.cells.push_back(*cell);
  }
  return absl::OkStatus();
}

bool IsUtf8(std::string_view text) {
  return std::ranges::all_of(text, absl::ascii_isascii) || simdjson::validate_utf8(text);
}

}  // namespace

absl::StatusOr<const Datatype*> Datatype::Named(std::string_view name) {
  const auto* found = std::ranges::find(kDatatypes, name, &Datatype::name);
  if (found != std::end(kDatatypes)) return found;
  const auto add_name = [](std::string* out, const Datatype& type) { out->append(type.name); };
  return Invalid("there is no datatype ", Quoted(name),
                 ". Texts are BYTES, and all are: ", absl::StrJoin(kDatatypes, ", ", add_name));
}

absl::Status Tensor::ReadJson(const element& data) {
  if (!data.is_array()) return Invalid("\"data\" must be an array");
  cells.reserve(size());
  PS_RETURN_IF_ERROR(AddCells(data.get_array().value_unsafe(), *this));
  return cells.size() == size() ? absl::OkStatus() : WrongCount(*this, WithCommas(cells.size()));
}

absl::Status Tensor::ReadBinary(std::string_view data) {
  const size_t all_bytes = data.size();
  cells.reserve(size());
  while (cells.size() < size() && data.size() >= datatype->bytes) {
    const char* value = data.data();
    data.remove_prefix(datatype->bytes);
    if (datatype->kind != Kind::kBytes) {
      cells.push_back(datatype->read(value));
      continue;
    }
    const auto length = Load<uint32_t>(value);
    if (length > data.size())
      return Invalid("the length of value ", cells.size(), " runs past its binary_data_size");
    if (!invalid_text && !IsUtf8(data.substr(0, length))) invalid_text = cells.size();
    cells.emplace_back(data.substr(0, length));
    data.remove_prefix(length);
  }
  if (cells.size() == size() && data.empty()) return absl::OkStatus();
  return WrongCount(*this, absl::StrCat(Counted(all_bytes, "byte"), " of ", datatype->name));
}

}  // namespace parashard::http
