#pragma once

#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "common/status.h"
#include "dataset/features/dense_scaler.h"
#include "dataset/features/transforms.h"
#include "dataset/features/weight_scaler.h"
#include "dataset/format/options.h"
#include "dataset/schema/schema.h"
#include "model/label_scaler.h"
#include "model/layout.h"
#include "model/spec.h"

namespace parashard {

// A tensor of a PyTorch module. The trained ones lie in the dense table in their order, and the
// others in the table of buffers.
struct TensorInfo {
  size_t size() const;
  bool operator==(const TensorInfo&) const = default;

  std::string name;
  std::vector<uint64_t> shape;
  bool is_trained = true;
};

// The metadata of a trained model: its architecture, feature schema and fitted scalers. With the
// tables, it is all that scoring needs.
struct ModelCard {
  // The card's name among a checkpoint's attachments.
  static constexpr char kAttachment[] = "model";

  Buffer Encode() const;
  static absl::StatusOr<ModelCard> Decode(const Buffer& bytes);

  // Turns samples as they were read into the model's inputs and targets, in place.
  void Scale(Samples& samples) const;

  // The schema of the samples after Scale.
  Schema Inputs() const { return transforms.Inputs(schema); }

  // The model's tables, in the order of ModelLayout. With several labels, a built-in model's rows
  // and its dense table have one part for each.
  std::vector<TableSpec> Tables(const Optimizer& sparse, const Optimizer& dense,
                                uint64_t seed) const;

  // What turns an output for down-sampled logs into one for all traffic.
  double output_correction() const { return std::log(negative_rate); }

  // Fails unless a module that has `found` can use the stored weights.
  absl::Status CheckTensors(const std::vector<TensorInfo>& found) const;

  ModelSpec spec;
  Schema schema;  // Of the samples as they are read.
  DenseScaler scaler;
  Format format = Format::kCsv;
  std::set<std::string> other_labels;  // As in Samples.
  LabelScaler label_scaler;
  std::optional<WeightScaler> weight_scaler;  // A model begun in format 1 has none.
  Spelling spelling;
  // Samples' weights are divided by this, so that they average at least 1, as the optimizers
  // expect.
  double sample_weight_unit = 1;
  Transforms transforms;
  std::vector<std::string> ignored;  // The canonical names in data.ignore.
  uint32_t revision = 0;             // How often the columns have changed.
  double negative_rate = 1;
  std::vector<TensorInfo> tensors;
  // Not stored, as a saved model has these in its tables. There is a bias for each label.
  std::vector<double> initial_biases;
  float initial_range = ModelLayout::kSmallestRange;
};

}  // namespace parashard
