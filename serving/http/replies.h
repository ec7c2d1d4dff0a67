#pragma once

// The bodies of the Open Inference Protocol's replies.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "serving/http/inference_request.h"
#include "serving/served_model.h"

namespace parashard::http {

inline constexpr std::string_view kModelName = "model";

struct Reply {
  std::string body;
  std::optional<size_t> json_bytes;  // Set if binary data follows the JSON.
};

// For each label, each row's score.
using Scores = std::vector<std::vector<double>>;

std::string ServerMetadata();
std::string ModelMetadata(const ServedModel& model);
std::string ErrorBody(std::string_view message);
// Fails if the request asks for an output that the model lacks.
absl::StatusOr<Reply> InferenceReply(const InferenceRequest& request, const ServedModel& model,
                                     const Scores& scores);

}  // namespace parashard::http
