#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "common/status.h"
#include "dataset/features/dense_scaler.h"
#include "dataset/features/weight_scaler.h"
#include "dataset/format/options.h"
#include "dataset/schema/schema.h"
#include "model/label_scaler.h"
#include "model/layout.h"
#include "model/spec.h"

namespace parashard {

// The metadata of a trained model: its architecture, feature schema and fitted scalers. With the
// tables, it is all that scoring needs.
struct ModelCard {
  // The card's name among a checkpoint's attachments.
  static constexpr char kAttachment[] = "model";

  Buffer Encode() const;
  static absl::StatusOr<ModelCard> Decode(const Buffer& bytes);

  // Turns samples as they were read into the model's inputs and targets, in place.
  void Scale(Samples& samples) const;

  // The dense table of a new model, which starts out scoring about the mean of its labels.
  std::vector<float> InitialDense(uint64_t seed) const;

  ModelSpec spec;
  Schema schema;
  DenseScaler scaler;
  Format format = Format::kCsv;
  std::set<std::string> other_labels;  // As in Samples.
  LabelScaler label_scaler;
  std::optional<WeightScaler> weight_scaler;  // A model begun in format 1 has none.
  Spelling spelling;
  // Samples' weights are divided by this, so that they average at least 1, as the optimizers
  // expect.
  double sample_weight_unit = 1;
  // Not stored, as a saved model has these in its tables.
  double initial_bias = 0;
  float initial_range = ModelLayout::kSmallestRange;
};

}  // namespace parashard
