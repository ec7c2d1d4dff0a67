#include "worker/data/scaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <vector>

#include "worker/context/gather.h"

namespace parashard {
namespace {

using SlotId = WeightScaler::SlotId;

absl::StatusOr<std::vector<SlotId>> AgreeOnAmounts(Membership& membership,
                                                   std::span<const Samples> blocks) {
  struct Counted {
    uint64_t slot, id, count;
  };
  const WeightScaler::Counts counts = WeightScaler::FindAmounts(blocks);
  std::vector<Counted> own;
  for (const SlotId& id : WeightScaler::MostFrequent(counts))
    own.push_back({id.first, id.second, counts.at(id)});
  PS_ASSIGN_OR_RETURN(const std::vector<Counted> all,
                      GatherMany<Counted>(membership, "find the ids with amounts", own));
  WeightScaler::Counts totals;
  for (const auto& [slot, id, count] : all) totals[SlotId(slot, id)] += count;
  return WeightScaler::MostFrequent(totals);
}

// With a scaler `so_far`, it fits only ids that this lacks and whose weights are extreme.
absl::StatusOr<WeightScaler> FitAmounts(Membership& membership, std::span<const Samples> blocks,
                                        const WeightScaler* so_far) {
  using Moments = WeightScaler::Moments;
  PS_ASSIGN_OR_RETURN(std::vector<SlotId> ids, AgreeOnAmounts(membership, blocks));
  if (so_far != nullptr) {
    std::erase_if(ids, [&](const SlotId& id) { return so_far->rules.contains(id); });
    ids.resize(std::min(ids.size(), WeightScaler::kMaxAmounts -
                                        std::min(so_far->rules.size(), WeightScaler::kMaxAmounts)));
  }
  if (ids.empty()) return WeightScaler();
  PS_ASSIGN_OR_RETURN(
      const std::vector<Moments> all,
      GatherMany<Moments>(membership, "measure the amounts", WeightScaler::Measure(blocks, ids)));
  std::vector<Moments> moments(ids.size());
  for (size_t i = 0; i < all.size(); ++i) moments[i % ids.size()].Merge(all[i]);

  std::array<double, 2> own{};
  for (const Samples& block : blocks) {
    own[0] += block.size();
    own[1] += block.ids.size();
  }
  PS_ASSIGN_OR_RETURN(const std::vector<double> totals, membership.Sum("count their ids", own));
  WeightScaler scaler = WeightScaler::FromMoments(ids, moments, totals[0], totals[1]);
  for (size_t i = 0; so_far != nullptr && i < ids.size(); ++i) {
    if (!moments[i].is_extreme()) scaler.rules.erase(ids[i]);
  }
  return scaler;
}

absl::StatusOr<LabelScaler> FitLabelScaler(Membership& membership, std::span<const Samples> blocks,
                                           const ModelCard& card, const LabelMoments& labels) {
  const Loss loss = card.spec.loss;
  LabelScaler scaler = LabelScaler::FromMoments(loss, labels);
  if (loss != Loss::kSquared) return scaler;
  std::array<double, 2> own{};
  for (Samples block : blocks) {
    card.Scale(block);
    own[0] += block.size();
    for (size_t i = 0; i < block.ids.size(); ++i) own[1] += block.id_weight(i) * block.id_weight(i);
  }
  PS_ASSIGN_OR_RETURN(const std::vector<double> totals, membership.Sum("weigh their ids", own));
  // All ids of a sample take a step at once, so the output's noise grows with the length of their
  // vector of weights. The labels' deviation grows with it, up to 1, to stay above that noise.
  scaler.scale /= std::clamp(std::sqrt(totals[1] / totals[0]), 1.0, 1 / LabelScaler::kDeviation);
  return scaler;
}

// The sample goes by the rows' places in their files, so it is the same on any number of trainers.
absl::Status FitBuckets(Membership& membership, const DataWindow& window, const Schema& schema,
                        std::vector<Buckets>& all_buckets) {
  if (all_buckets.empty()) return absl::OkStatus();
  constexpr double kMostValues = 1 << 20;
  constexpr double kMostSamples = 50'000;
  const size_t columns = schema.dense.size();
  const double wanted = std::clamp(kMostValues / columns, 64.0, kMostSamples);
  const RandomSplit split{std::max(wanted / window.samples, 0x1p-16), /*takes_held_out=*/true};
  std::vector<float> own;
  for (const Samples& block : window.own.blocks) {
    for (size_t row = 0; row < block.size(); ++row) {
      if (split.Takes(block.draws[row]))
        std::copy_n(&block.dense[row * columns], columns, std::back_inserter(own));
    }
  }
  PS_ASSIGN_OR_RETURN(const auto sample, GatherMany<float>(membership, "find the buckets", own));
  for (Buckets& buckets : all_buckets) {
    if (!buckets.edges.empty()) continue;
    std::vector<float> values;
    for (size_t i = std::ranges::find(schema.dense, buckets.column) - schema.dense.begin();
         i < sample.size(); i += columns) {
      if (!std::isnan(sample[i])) values.push_back(sample[i] + 0.0F);
    }
    std::ranges::sort(values);
    buckets = buckets.count > 0 ? Buckets::OfQuantiles(buckets.column, values, buckets.count)
                                : Buckets::Fit(buckets.column, values, window.is_small());
  }
  // Buckets are in every batch, so their vectors all take full steps at once. The sum over their
  // pairs would overshoot by the square of their number.
  for (Buckets& buckets : all_buckets) buckets.scale = 1 / std::sqrt(all_buckets.size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LabelMoments> MergeLabelMoments(Membership& membership, const LabelMoments& own) {
  PS_ASSIGN_OR_RETURN(const auto all, GatherOne(membership, "measure the labels", own));
  LabelMoments merged;
  for (const LabelMoments& moments : all) merged.Merge(moments);
  return merged;
}

absl::StatusOr<LabelMoments> MeasureLabelsOf(Membership& membership,
                                             std::span<const Samples> blocks) {
  LabelMoments own;
  for (const Samples& block : blocks) own.Add(block);
  return MergeLabelMoments(membership, own);
}

absl::Status FitCard(Membership& membership, const DataWindow& window, const LabelMoments& labels,
                     const TransformSettings& settings, ModelCard& card) {
  const std::span<const Samples> blocks = window.own.blocks;
  const size_t columns = card.schema.dense.size();
  PS_ASSIGN_OR_RETURN(
      const std::vector<double> moments,
      membership.Sum("measure the dense columns", DenseScaler::Moments(blocks, columns)));
  card.scaler = DenseScaler::FromMoments(moments);
  PS_ASSIGN_OR_RETURN(card.weight_scaler, FitAmounts(membership, blocks, nullptr));
  PS_ASSIGN_OR_RETURN(card.transforms, PlanTransforms(settings, card.schema));
  PS_RETURN_IF_ERROR(FitBuckets(membership, window, card.schema, card.transforms.buckets));
  PS_ASSIGN_OR_RETURN(card.label_scaler, FitLabelScaler(membership, blocks, card, labels));
  if (labels.count > 0) card.sample_weight_unit = std::min(labels.weight / labels.count, 1.0);
  card.initial_biases = {BiasOfMean(card.spec.loss, labels)};
  for (size_t label = 1; label < card.spec.label_count(); ++label) {
    LabelMoments own;
    for (const Samples& block : blocks) own.Add(block, label);
    PS_ASSIGN_OR_RETURN(const LabelMoments all, MergeLabelMoments(membership, own));
    card.initial_biases.push_back(BiasOfMean(card.spec.loss, all));
  }
  size_t derived_ids = card.transforms.crosses.size();
  for (const Buckets& buckets : card.transforms.buckets)
    derived_ids += buckets.interpolates ? 2 : 1;
  card.initial_range = ModelLayout::FitInitialRange(
      card.spec.loss, static_cast<double>(window.ids) / window.samples + columns + derived_ids);
  return absl::OkStatus();
}

absl::Status ExtendWeightScaler(Membership& membership, std::span<const Samples> blocks,
                                WeightScaler& scaler) {
  PS_ASSIGN_OR_RETURN(WeightScaler more, FitAmounts(membership, blocks, &scaler));
  scaler.rules.merge(more.rules);
  return absl::OkStatus();
}

absl::Status WidenRanges(Membership& membership, std::span<const Samples> blocks,
                         DenseScaler& scaler) {
  if (scaler.lows.empty()) return absl::OkStatus();
  for (const Samples& block : blocks) scaler.Widen(block.dense);
  // A trainer's lows and highs are two samples that span all of its own.
  std::vector<float> own = scaler.lows;
  own.insert(own.end(), scaler.highs.begin(), scaler.highs.end());
  PS_ASSIGN_OR_RETURN(const std::vector<float> all,
                      GatherMany<float>(membership, "find the dense columns' ranges", own));
  scaler.Widen(all);
  return absl::OkStatus();
}

}  // namespace parashard
