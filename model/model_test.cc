#include "model/model.h"

#include <cmath>

#include "common/random.h"
#include "hwy/targets.h"
#include "model/card.h"
#include "model/loss.h"
#include "model/metrics/meter.h"
#include "tests/support/reference_model.h"

namespace parashard {
namespace {

using Vector = std::vector<double>;

BatchRows GradientsOf(Model& model, const Batch& batch, const BatchRows& rows) {
  BatchRows gradients;
  model.ForwardAndBackward(batch, rows, gradients);
  return gradients;
}

// Checks every `stride`-th parameter.
void CheckAgainstFiniteDifferences(const ModelSpec& spec, const Schema& schema, size_t samples,
                                   size_t stride) {
  Random random(samples);
  Model model(spec, schema, 2);
  const Batch batch = RandomBatch(schema, samples, random);
  const BatchRows rows = RandomRows(model.layout(), batch, random);
  const BatchRows gradients = GradientsOf(model, batch, rows);
  CheckAgainstReference(spec, batch, model.layout(), rows, model.outputs(), gradients, stride);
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
  // Whole vectors of factors, and a part of one.
  spec_.dim = 19;
  CheckAgainstFiniteDifferences(spec_, SchemaOf(3, 2), 9, 1);
  spec_.dim = 3;
  // Enough samples and units to be cut into several tasks.
  spec_.hidden = {131};
  CheckAgainstFiniteDifferences(spec_, SchemaOf(1, 1), 130, 23);
}

TEST(Dropout, GradientsAreThoseOfTheThinnedNetwork) {
  const ModelSpec spec{.type = ModelType::kWideDeep, .dim = 3, .hidden = {9, 7}, .dropout = 0.4};
  const Schema schema = SchemaOf(3, 2);
  Random random(1);
  Model model(spec, schema, 1);
  const Batch batch = RandomBatch(schema, 5, random);
  BatchRows rows = RandomRows(model.layout(), batch, random);
  BatchRows gradients;
  const auto loss = [&](uint64_t seed) {
    model.ForwardAndBackward(batch, rows, gradients, seed);
    double sum = 0;
    for (size_t i = 0; i < batch.size(); ++i)
      sum += batch.weights[i] * LossOf(spec.loss, model.outputs()[i], batch.labels[i]);
    return sum;
  };
  const double other = loss(2);
  EXPECT_NE(loss(1), other);
  const BatchRows expected = gradients;
  constexpr float kStep = 1e-3;
  for (size_t i = 0; i < model.layout().dense_size; ++i) {
    float& weight = rows[ModelLayout::kDense][i];
    weight += kStep;
    const double above = loss(1);
    weight -= 2 * kStep;
    EXPECT_NEAR((above - loss(1)) / (2 * kStep), expected[ModelLayout::kDense][i], 0.01) << i;
    weight += kStep;
  }
}

TEST_P(EveryModel, GivesTheSameBitsOnAnyNumberOfThreads) {
  spec_.hidden = {300, 20};
  spec_.dim = 19;
  const Schema schema = SchemaOf(4, 3);
  Model one(spec_, schema, 1);
  Model five(spec_, schema, 5);
  Random random(0);
  BatchRows reused;
  // The first batch has enough ids for even a linear model to share its keys among threads.
  for (const size_t samples : {spec_.type == ModelType::kLr ? 40000 : 2500, 3, 0}) {
    const Batch batch = RandomBatch(schema, samples, random);
    const BatchRows rows = RandomRows(one.layout(), batch, random);
    five.ForwardAndBackward(batch, rows, reused);
    EXPECT_EQ(GradientsOf(one, batch, rows), reused);
    EXPECT_TRUE(std::ranges::equal(one.outputs(), five.outputs()));
  }
}

TEST_P(EveryModel, GivesTheSameBitsWithEveryInstructionSet) {
  spec_.dim = 31;  // A vector of every width.
  const Schema schema = SchemaOf(4, 3);
  Model model(spec_, schema, 1);
  Random random(0);
  const Batch batch = RandomBatch(schema, 50, random);
  const BatchRows rows = RandomRows(model.layout(), batch, random);
  const BatchRows best = GradientsOf(model, batch, rows);
  const std::vector<float> outputs(model.outputs().begin(), model.outputs().end());
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_SSE2, HWY_AVX2}) {
    if ((supported & target) == 0) continue;
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(GradientsOf(model, batch, rows), best) << hwy::TargetName(target);
    EXPECT_THAT(model.outputs(), testing::ElementsAreArray(outputs)) << hwy::TargetName(target);
    hwy::SetSupportedTargetsForTest(0);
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

TEST(ModelCard, RefusesRangesThatDoNotFitItsColumns) {
  ModelCard card{.schema = SchemaOf(1, 1), .scaler = {{0}, {1}, {-1}, {1}}};
  EXPECT_EQ(Must(ModelCard::Decode(card.Encode())).scaler.lows, card.scaler.lows);
  for (const std::vector<float>& highs : {std::vector<float>{}, {-2}, {1, 1}}) {
    card.scaler.highs = highs;
    EXPECT_TRUE(FailsWith(ModelCard::Decode(card.Encode()), "invalid scaling"));
  }
}

TEST(WeightScaler, StandardizesAmountsAndOnlyClipsOtherWeights) {
  const auto e = static_cast<float>(std::exp(1));
  Samples samples(0, 1);
  // Id 1 has the logarithms 1 and 3, id 2 ordinary weights, and id 3 one amount, of logarithm 2.
  for (const float amount : {e - 1, e * e * e - 1}) {
    samples.AddId(1, amount);
    samples.AddId(2, 0.5);
    if (samples.size() == 0) samples.AddId(3, e * e - 1);
    samples.EndSlot();
    samples.EndSample(0, 1);
  }
  const std::vector<Samples> blocks(10, samples);
  const auto ids = WeightScaler::MostFrequent(WeightScaler::FindAmounts(blocks));
  // Samples of 49 ids give amounts a deviation of 1.
  const WeightScaler scaler =
      WeightScaler::FromMoments(ids, WeightScaler::Measure(blocks, ids), 20, 980);
  for (const Key id : {1, 2, 4}) samples.AddId(id, 1e30);
  samples.AddId(1, 0);
  samples.EndSlot();
  samples.EndSample(0, 1);
  scaler.Apply(samples);
  EXPECT_THAT(samples.id_weights,
              testing::Pointwise(testing::FloatNear(1e-5),
                                 std::vector<float>{-1, 0.5, 1, 1, 0.5, 2, 2, 2, 0}));
}

TEST(ModelCard, RefusesAnUnknownFormat) {
  ModelCard card{.format = Format::kLibffm};
  EXPECT_EQ(Must(ModelCard::Decode(card.Encode())).format, Format::kLibffm);
  card.format = static_cast<Format>(std::size(kFormatNames));
  EXPECT_TRUE(FailsWith(ModelCard::Decode(card.Encode()), "unknown format"));
}

}  // namespace
}  // namespace parashard
