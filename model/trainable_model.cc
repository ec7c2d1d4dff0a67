#include "model/trainable_model.h"

#include <algorithm>
#include <deque>
#include <iterator>

#include "model/model.h"

namespace parashard {
namespace {

// One Model for each label. They share no weights.
class BuiltInModel final : public TrainableModel {
 public:
  BuiltInModel(const ModelCard& card, uint64_t seed, int threads)
      : spec_(card.spec), biases_(card.initial_biases), seed_(seed) {
    biases_.resize(spec_.label_count());
    for (size_t i = 0; i < spec_.label_count(); ++i)
      models_.emplace_back(spec_, card.Inputs(), threads);
  }

  // The model starts out scoring about the mean of its labels.
  absl::StatusOr<BatchRows> InitialValues() override {
    BatchRows all(ModelLayout::kDense + 1);
    for (size_t label = 0; label < models_.size(); ++label) {
      std::vector<float> values = layout().InitialDense(seed_ + label);
      values[layout().bias] = biases_[label];
      if (spec_.loss == Loss::kSquared && spec_.has_network()) {
        // The network's random output would otherwise be larger than the scaled labels.
        for (size_t i = layout().output_weights; i < layout().dense_size; ++i)
          values[i] *= LabelScaler::kDeviation;
      }
      std::copy_n(values.begin(), layout().dense_size,
                  std::back_inserter(all[ModelLayout::kDense]));
    }
    return all;
  }

  absl::Status Forward(const Batch& batch, const BatchRows& rows) override {
    for (size_t label = 0; label < models_.size(); ++label)
      models_[label].Forward(batch, models_.size() == 1 ? rows : PartOf(rows, label));
    JoinOutputs();
    return absl::OkStatus();
  }

  absl::Status ForwardAndBackward(const Batch& batch, const BatchRows& rows, uint64_t seed,
                                  BatchRows& gradients) override {
    if (models_.size() == 1) {
      models_[0].ForwardAndBackward(batch, rows, gradients, seed);
    } else {
      gradients.resize(rows.size());
      for (size_t table = 0; table < rows.size(); ++table)
        gradients[table].assign(rows[table].size(), 0);
      Batch own = batch;
      for (size_t label = 0; label < models_.size(); ++label) {
        std::ranges::copy(batch.labels_of(label), own.labels.begin());
        models_[label].ForwardAndBackward(own, PartOf(rows, label), part_gradients_,
                                          Mix(seed) + label);
        ForEachRun(rows, label, [&](size_t table, size_t in_whole, size_t in_part, size_t count) {
          std::copy_n(&part_gradients_[table][in_part], count, &gradients[table][in_whole]);
        });
      }
    }
    JoinOutputs();
    return absl::OkStatus();
  }

  std::span<const float> outputs() const override { return outputs_; }
  ThreadPool& pool() override { return models_[0].pool(); }

 private:
  const ModelLayout& layout() const { return models_[0].layout(); }

  // Calls `visit` for each run of values that belongs to the model of `label`.
  template <typename Visit>
  void ForEachRun(const BatchRows& whole, size_t label, Visit visit) const {
    const size_t size = layout().row_size();
    for (size_t row = 0; row < whole[ModelLayout::kSparse].size() / size / models_.size(); ++row)
      visit(ModelLayout::kSparse, (row * models_.size() + label) * size, row * size, size);
    visit(ModelLayout::kDense, label * layout().dense_size, 0, layout().dense_size);
  }

  const BatchRows& PartOf(const BatchRows& whole, size_t label) {
    part_[ModelLayout::kSparse].resize(whole[ModelLayout::kSparse].size() / models_.size());
    part_[ModelLayout::kDense].resize(layout().dense_size);
    ForEachRun(whole, label, [&](size_t table, size_t in_whole, size_t in_part, size_t count) {
      std::copy_n(&whole[table][in_whole], count, &part_[table][in_part]);
    });
    return part_;
  }

  void JoinOutputs() {
    outputs_.clear();
    for (const Model& model : models_)
      outputs_.insert(outputs_.end(), model.outputs().begin(), model.outputs().end());
  }

  const ModelSpec spec_;
  std::vector<double> biases_;
  const uint64_t seed_;
  std::deque<Model> models_;
  BatchRows part_ = BatchRows(2);
  BatchRows part_gradients_;
  std::vector<float> outputs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TrainableModel>> MakeModel(const ModelCard& card, uint64_t seed,
                                                          int threads,
                                                          const LoadModule& load_module) {
  if (card.spec.type != ModelType::kTorch)
    return std::make_unique<BuiltInModel>(card, seed, threads);
  if (load_module) return load_module(card, seed, threads);
  // A checkpoint may come from anyone, so the code that it names is never run.
  return Invalid("the model is of the PyTorch module ", card.spec.module,
                 ". Name that in model.module, with model.type = \"torch\", in --module for serve, "
                 "or from Python in Predictor's `module`");
}

}  // namespace parashard
