#include "model/card.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "common/flat.h"
#include "dataset/schema/schema_codec.h"

namespace parashard {
namespace {

proto::WeightScalingT EncodeWeightScaler(const WeightScaler& scaler) {
  proto::WeightScalingT encoded;
  for (const auto& [id, rule] : scaler.rules)
    encoded.rules.emplace_back(id.second, rule.center, rule.factor, rule.low, rule.high, id.first);
  // Equal models must give equal bytes, whatever the hash map's order.
  std::ranges::sort(encoded.rules, {}, [](const proto::WeightRule& rule) {
    return std::pair(rule.slot(), rule.id());
  });
  return encoded;
}

WeightScaler DecodeWeightScaler(const proto::WeightScalingT& encoded) {
  WeightScaler scaler;
  for (const proto::WeightRule& rule : encoded.rules)
    scaler.rules[{rule.slot(), rule.id()}] = {rule.center(), rule.factor(), rule.low(),
                                              rule.high()};
  return scaler;
}

bool HasValidScaling(const proto::ModelCardT& card) {
  const auto is_ordered = [](const proto::WeightRule& rule) { return rule.low() <= rule.high(); };
  return std::isfinite(card.label_offset) && std::isfinite(card.label_scale) &&
         card.label_scale > 0 && card.sample_weight_unit > 0 && card.sample_weight_unit <= 1 &&
         (card.dense_lows.empty() || card.dense_lows.size() == card.dense_means.size()) &&
         std::ranges::equal(card.dense_lows, card.dense_highs, std::less_equal()) &&
         (card.weight_scaling == nullptr ||
          std::ranges::all_of(card.weight_scaling->rules, is_ordered));
}

}  // namespace

Buffer ModelCard::Encode() const {
  proto::ModelCardT card;
  card.type = static_cast<uint8_t>(spec.type);
  card.loss = static_cast<uint8_t>(spec.loss);
  card.dim = spec.dim;
  card.hidden = spec.hidden;
  card.schema = std::make_unique<proto::FeatureSchemaT>(EncodeSchema(schema));
  card.dense_means = scaler.means;
  card.dense_deviations = scaler.deviations;
  card.format = static_cast<uint8_t>(format);
  card.other_labels.assign(other_labels.begin(), other_labels.end());
  card.label_offset = label_scaler.offset;
  card.label_scale = label_scaler.scale;
  card.dense_lows = scaler.lows;
  card.dense_highs = scaler.highs;
  if (weight_scaler)
    card.weight_scaling =
        std::make_unique<proto::WeightScalingT>(EncodeWeightScaler(*weight_scaler));
  card.spelling_rule = static_cast<uint8_t>(spelling.rule);
  card.decimal_mark = spelling.decimal.value_or(0);
  card.sample_weight_unit = sample_weight_unit;
  return Pack(card);
}

absl::StatusOr<ModelCard> ModelCard::Decode(const Buffer& bytes) {
  PS_ASSIGN_OR_RETURN(const auto card, Unpack<proto::ModelCardT>(bytes, "the model's description"));
  if (card.schema == nullptr || card.dense_means.size() != card.schema->dense.size() ||
      card.dense_deviations.size() != card.dense_means.size()) {
    return Invalid("the model's description is incomplete");
  }
  if (!HasValidScaling(card)) return Invalid("the model's description has an invalid scaling");
  if (card.format >= std::size(kFormatNames))
    return Invalid("the model was trained on data of an unknown format");
  const auto rule = static_cast<SpellingRule>(card.spelling_rule);
  if (rule != SpellingRule::kVerbatim && rule != SpellingRule::kCanonical) {
    return Invalid("the model reads its data by the spelling rule ", card.spelling_rule,
                   ", which this release does not know");
  }
  if (card.decimal_mark != 0 && card.decimal_mark != '.' && card.decimal_mark != ',')
    return Invalid("the model's description has an invalid decimal mark");
  const ModelSpec spec{static_cast<ModelType>(card.type), static_cast<Loss>(card.loss), card.dim,
                       card.hidden};
  PS_RETURN_IF_ERROR(spec.Validate());
  return ModelCard{
      spec,
      DecodeSchema(*card.schema),
      {card.dense_means, card.dense_deviations, card.dense_lows, card.dense_highs},
      static_cast<Format>(card.format),
      {card.other_labels.begin(), card.other_labels.end()},
      {card.label_offset, card.label_scale},
      card.weight_scaling ? std::optional(DecodeWeightScaler(*card.weight_scaling)) : std::nullopt,
      {rule, card.decimal_mark != 0 ? std::optional<char>(card.decimal_mark) : std::nullopt},
      card.sample_weight_unit};
}

void ModelCard::Scale(Samples& samples) const {
  scaler.Apply(samples);
  label_scaler.Apply(samples);
  if (weight_scaler) weight_scaler->Apply(samples);
  if (sample_weight_unit == 1) return;
  for (float& weight : samples.weights) weight /= sample_weight_unit;
}

std::vector<float> ModelCard::InitialDense(uint64_t seed) const {
  const ModelLayout layout(spec, schema);
  std::vector<float> values = layout.InitialDense(seed);
  values[layout.bias] = initial_bias;
  if (spec.loss == Loss::kSquared && spec.has_network()) {
    // The network's random output would otherwise be larger than the scaled labels.
    for (size_t i = layout.output_weights; i < layout.dense_size; ++i)
      values[i] *= LabelScaler::kDeviation;
  }
  return values;
}

}  // namespace parashard
