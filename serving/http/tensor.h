#pragma once

// The tensors of the Open Inference Protocol, in its JSON and in its binary tensor extension.

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "common/status.h"

namespace simdjson::dom {
class element;  // NOLINT(readability-identifier-naming): the library names it.
}

namespace parashard::http {

// Null is an empty text, and a boolean is "true" or "false".
using Cell = std::variant<std::string_view, int64_t, uint64_t, float, double>;

struct Datatype {
  enum class Kind { kBytes, kBool, kInteger, kFloat, kDouble };

  static absl::StatusOr<const Datatype*> Named(std::string_view name);

  std::string_view name;
  Kind kind;
  size_t bytes;  // Of a value, or of a text's length.
  Cell (*read)(const char* value);
};

// An input. Its texts point into the request.
struct Tensor {
  // These read the cells, and fail unless there are as many as the shape has. JSON may nest them.
  absl::Status ReadJson(const simdjson::dom::element& data);
  absl::Status ReadBinary(std::string_view data);

  size_t size() const { return rows * width; }

  std::string_view name;
  const Datatype* datatype = nullptr;
  size_t rows = 0;
  size_t width = 1;
  std::vector<Cell> cells;
  std::optional<size_t> invalid_text;  // The first cell that is not UTF-8.
};

}  // namespace parashard::http
