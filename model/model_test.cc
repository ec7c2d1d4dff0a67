#include "model/model.h"

#include <cmath>
#include <numeric>

#include "common/random.h"
#include "model/meter.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Vector = std::vector<double>;

// The model as its definition reads, one sample and one pair at a time, in double precision.
struct Reference {
  double Output(size_t sample) const {
    const Vector& dense = tables[ModelLayout::kDense];
    const size_t factors = layout.factors;
    double output = dense[layout.bias];
    std::vector<std::pair<double, const double*>> features;
    Vector layer(layout.slots * factors);
    for (size_t slot = 0; slot < layout.slots; ++slot) {
      const size_t cell = sample * layout.slots + slot;
      for (size_t id = batch.offsets[cell]; id < batch.offsets[cell + 1]; ++id) {
        const double* row = &tables[ModelLayout::kSparse][batch.rows[id] * (1 + factors)];
        output += batch.row_weights[id] * row[0];
        features.emplace_back(batch.row_weights[id], row + 1);
        for (size_t k = 0; k < factors; ++k)
          layer[slot * factors + k] += batch.row_weights[id] * row[1 + k];
      }
    }
    for (size_t column = 0; column < layout.columns; ++column) {
      const double value = layer.emplace_back(batch.dense[sample * layout.columns + column]);
      output += value * dense[layout.column_weights + column];
      features.emplace_back(value, &dense[layout.column_vectors + column * factors]);
    }
    for (size_t a = 0; spec.has_pairs() && a < features.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        output += features[a].first * features[b].first *
                  std::inner_product(features[a].second, features[a].second + factors,
                                     features[b].second, 0.0);
      }
    }
    if (!spec.has_network()) return output;
    for (const auto& [inputs, outputs, weights, biases] : layout.layers) {
      Vector next(outputs);
      for (size_t unit = 0; unit < outputs; ++unit) {
        next[unit] = std::max(
            0.0, std::inner_product(layer.begin(), layer.end(), &dense[weights + unit * inputs],
                                    dense[biases + unit]));
      }
      layer = next;
    }
    return std::inner_product(layer.begin(), layer.end(), &dense[layout.output_weights], output);
  }

  double TotalLoss() const {
    double total = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      const double output = Output(i);
      const double label = batch.labels[i];
      total += batch.weights[i] * (spec.loss == Loss::kSquared
                                       ? std::pow(output - label, 2)
                                       : std::log(1 + std::exp(label > 0 ? -output : output)));
    }
    return total;
  }

  const ModelSpec& spec;
  const ModelLayout& layout;
  const Batch& batch;
  std::vector<Vector> tables;
};

// Slots of zero to three weighted ids, drawn from so few that they repeat within a sample.
Batch RandomBatch(const Schema& schema, size_t samples, Random& random) {
  Batch batch{.keys = std::vector<Key>(schema.slots.empty() ? 0 : 6), .offsets = {0}};
  for (size_t i = 0; i < samples; ++i) {
    batch.labels.push_back(random.Below(2));
    batch.weights.push_back(2 * random.Uniform());
    for (size_t k = 0; k < schema.dense.size(); ++k) batch.dense.push_back(random.Normal());
    for (size_t slot = 0; slot < schema.slots.size(); ++slot) {
      for (uint64_t ids = random.Below(4); ids > 0; --ids) {
        batch.rows.push_back(random.Below(batch.keys.size()));
        batch.row_weights.push_back(random.Normal());
      }
      batch.offsets.push_back(batch.rows.size());
    }
  }
  return batch;
}

BatchRows RandomRows(const Model& model, const Batch& batch, Random& random) {
  BatchRows rows = {std::vector<float>(batch.keys.size() * model.layout().row_size()),
                    std::vector<float>(model.layout().dense_size)};
  for (auto& table : rows) std::ranges::generate(table, [&] { return 0.3 * random.Normal(); });
  return rows;
}

Schema SchemaOf(size_t slots, size_t columns) {
  return {std::vector<std::string>(columns), std::vector<Slot>(slots)};
}

// Checks every `stride`-th parameter.
void CheckAgainstFiniteDifferences(const ModelSpec& spec, const Schema& schema, size_t samples,
                                   size_t stride) {
  Random random(samples);
  Model model(spec, schema, 2);
  const Batch batch = RandomBatch(schema, samples, random);
  const BatchRows rows = RandomRows(model, batch, random);
  const BatchRows gradients = model.ForwardAndBackward(batch, rows);
  Reference reference{spec, model.layout(), batch};
  for (const auto& table : rows) reference.tables.emplace_back(table.begin(), table.end());
  for (size_t i = 0; i < samples; ++i) ASSERT_NEAR(model.outputs()[i], reference.Output(i), 1e-4);

  constexpr double kStep = 1e-7;
  for (size_t table = 0; table < rows.size(); ++table) {
    for (size_t i = 0; i < rows[table].size(); i += stride) {
      double& parameter = reference.tables[table][i];
      parameter += kStep;
      const double above = reference.TotalLoss();
      parameter -= 2 * kStep;
      const double slope = (above - reference.TotalLoss()) / (2 * kStep);
      parameter += kStep;
      ASSERT_NEAR(gradients[table][i], slope, 1e-4 * (1 + std::abs(slope)))
          << "table " << table << ", " << i;
    }
  }
}

class EveryModel : public testing::TestWithParam<std::tuple<int, Loss>> {
 protected:
  ModelSpec spec_{
      static_cast<ModelType>(std::get<0>(GetParam())), std::get<1>(GetParam()), 3, {5, 4}};
};

TEST_P(EveryModel, GradientsAgreeWithFiniteDifferences) {
  CheckAgainstFiniteDifferences(spec_, SchemaOf(3, 2), 9, 1);
  CheckAgainstFiniteDifferences(spec_, SchemaOf(1, 0), 1, 1);
  CheckAgainstFiniteDifferences(spec_, SchemaOf(0, 2), 4, 1);
  // Enough samples and units to be cut into several tasks.
  spec_.hidden = {131};
  CheckAgainstFiniteDifferences(spec_, SchemaOf(1, 1), 130, 23);
}

TEST_P(EveryModel, GivesTheSameBitsOnAnyNumberOfThreads) {
  spec_.hidden = {300, 20};
  const Schema schema = SchemaOf(4, 3);
  Model one(spec_, schema, 1);
  Model five(spec_, schema, 5);
  Random random(0);
  for (const size_t samples : {700, 3}) {
    const Batch batch = RandomBatch(schema, samples, random);
    const BatchRows rows = RandomRows(one, batch, random);
    EXPECT_EQ(one.ForwardAndBackward(batch, rows), five.ForwardAndBackward(batch, rows));
  }
}

INSTANTIATE_TEST_SUITE_P(All, EveryModel,
                         testing::Combine(testing::Range(0, 4),
                                          testing::Values(Loss::kLogistic, Loss::kSquared)));

TEST(ModelLayout, IsTheStoredOne) {
  const ModelLayout layout({ModelType::kDeepFm, Loss::kLogistic, 4, {5, 3}}, SchemaOf(2, 3));
  EXPECT_EQ(layout.column_vectors, 1U + 3);
  EXPECT_EQ(layout.layers[0].weights, 4U + 3 * 4);
  EXPECT_EQ(layout.layers[0].biases, 16U + 5 * 11);
  EXPECT_EQ(layout.layers[1].weights, 71U + 5);
  EXPECT_EQ(layout.output_weights, 76U + 3 * 5 + 3);
  EXPECT_EQ(layout.dense_size, 94U + 3);
}

TEST(Meter, TheSumOfTwoAgreesWithCountingWeightedPairs) {
  Random random(0);
  std::vector<float> outputs(600), labels(600), weights(600);
  double loss = 0, weight = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    labels[i] = random.Below(2);
    outputs[i] = i % 4 == 0 ? 0.5 : labels[i] + 2 * random.Normal();  // With many ties.
    weight += weights[i] = random.Uniform();
    loss += weights[i] * std::log(1 + std::exp(labels[i] > 0 ? -outputs[i] : outputs[i]));
  }
  double ordered = 0, pairs = 0;
  for (size_t a = 0; a < outputs.size(); ++a) {
    for (size_t b = 0; b < outputs.size(); ++b) {
      const double pair = labels[a] > labels[b] ? weights[a] * weights[b] : 0;
      pairs += pair;
      ordered += pair * (outputs[a] == outputs[b] ? 0.5 : outputs[a] > outputs[b]);
    }
  }
  Meter first(Loss::kLogistic, Meter::kFine);
  Meter second = first;
  first.Add(std::span(outputs).first(100), std::span(labels).first(100),
            std::span(weights).first(100));
  second.Add(std::span(outputs).last(500), std::span(labels).last(500),
             std::span(weights).last(500));
  Vector sums = first.sums();
  std::ranges::transform(sums, second.sums(), sums.begin(), std::plus());
  const Meter all(Loss::kLogistic, sums);
  EXPECT_EQ(all.samples(), 600U);
  EXPECT_NEAR(*all.Auc(), ordered / pairs, 2e-5);
  EXPECT_NEAR(*all.MeanLoss(), loss / weight, 1e-6);
}

TEST(Meter, HasNoAucForOneClassAndAFiniteLossForExtremeOutputs) {
  Meter meter(Loss::kLogistic, Meter::kCoarse);
  EXPECT_FALSE(meter.MeanLoss());
  const std::vector<float> ones = {1, 1};
  meter.Add(std::vector<float>{1000, -1000}, ones, ones);
  EXPECT_FALSE(meter.Auc());
  EXPECT_EQ(meter.MeanLoss(), 500);
}

}  // namespace
}  // namespace parashard
