#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"

namespace parashard {

// The numbers of these enumerators are stored in checkpoints.
enum class ModelType : uint8_t { kLr, kFm, kWideDeep, kDeepFm, kTorch };
enum class Loss : uint8_t { kLogistic, kSquared };

inline constexpr std::string_view kModelNames[] = {"lr", "fm", "wide_deep", "deepfm", "torch"};
inline constexpr std::string_view kLossNames[] = {"logistic", "squared"};

struct ModelSpec {
  static constexpr uint32_t kMaxDim = 4096;
  static constexpr uint32_t kMaxWidth = 16384;
  // So that a row of them all fits in a table.
  static constexpr size_t kMaxLabels = 15;

  absl::Status Validate() const;

  bool has_pairs() const { return type == ModelType::kFm || type == ModelType::kDeepFm; }
  bool has_network() const { return type == ModelType::kWideDeep || type == ModelType::kDeepFm; }
  size_t label_count() const { return std::max<size_t>(labels.size(), 1); }
  // What a server and an export call the scores of each label.
  std::vector<std::string> OutputNames() const {
    return labels.size() > 1 ? labels : std::vector<std::string>{"score"};
  }
  // The length of an id's vector.
  uint32_t factors() const { return type == ModelType::kLr ? 0 : dim; }

  ModelType type = ModelType::kDeepFm;
  Loss loss = Loss::kLogistic;
  uint32_t dim = 8;
  std::vector<uint32_t> hidden = {64, 32};
  std::vector<std::string> labels;  // Their canonical names, if there are several.
  double dropout = 0;
  // For kTorch: the class as the job names it, and its arguments as a JSON object.
  std::string module;
  std::string args;
};

}  // namespace parashard
