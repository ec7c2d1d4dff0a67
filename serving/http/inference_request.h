#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "serving/http/tensor.h"

namespace parashard::http {

// The body of a request to /infer. It is checked against the protocol, but against no model.
struct InferenceRequest {
  struct Output {
    std::string_view name;
    bool is_binary;
  };

  // With `json_bytes`, binary data follows so many bytes of JSON. An error about an input names it.
  // A request beyond a limit gives OutOfRange.
  static absl::StatusOr<InferenceRequest> Parse(std::string body, std::optional<size_t> json_bytes);

  std::shared_ptr<const void> memory;  // What the texts point into.
  std::optional<std::string_view> id;
  std::vector<Tensor> inputs;   // At least one, all with as many rows.
  std::vector<Output> outputs;  // Empty for all.
  bool has_binary_outputs = false;
};

}  // namespace parashard::http
