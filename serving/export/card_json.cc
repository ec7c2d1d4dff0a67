#include "serving/export/card_json.h"

#include <map>

#include "common/json.h"
#include "nlohmann/json.hpp"

namespace parashard {
namespace {

using Json = nlohmann::ordered_json;

Json KeysOf(const Buckets& buckets) {
  using enum Buckets::IdKind;
  const FeatureHasher hasher(buckets.slot_name());
  const auto keys_of = [&](Buckets::IdKind kind, std::vector<float> numbers) {
    std::vector<Key> keys(numbers.size());
    std::ranges::transform(numbers, keys.begin(),
                           [&](float number) { return Buckets::KeyOf(kind, number, hasher); });
    return keys;
  };
  return {{"absent", Buckets::KeyOf(kAbsent, 0, hasher)},
          {"buckets", keys_of(kBucket, buckets.LowerEdges())},
          {"edges", keys_of(kEdge, buckets.edges)},
          {"frequent", keys_of(kFrequent, buckets.frequent)}};
}

}  // namespace

std::string CardJson(const ModelCard& card) {
  Json json = {{"type", kModelNames[static_cast<size_t>(card.spec.type)]},
               {"loss", kLossNames[static_cast<size_t>(card.spec.loss)]},
               {"dim", card.spec.dim},
               {"hidden", card.spec.hidden},
               {"format", kFormatNames[static_cast<size_t>(card.format)]},
               {"spelling_rule", static_cast<int>(card.spelling.rule)},
               {"label_offset", card.label_scaler.offset},
               {"label_scale", card.label_scaler.scale},
               {"slots", Json::array()},
               {"dense", Json::array()}};
  if (card.spelling.decimal) json["decimal"] = std::string{*card.spelling.decimal};
  for (const Slot& slot : card.schema.slots) {
    json["slots"].push_back({{"name", slot.name},
                             {"namespace", slot.name_space},
                             {"pooling", slot.mean ? "mean" : "sum"},
                             {"separator", slot.separator},
                             {"weight_separator", slot.weight_separator}});
    if (slot.last > 0) json["slots"].back()["last"] = slot.last;
    for (const TimePart part : slot.time)
      json["slots"].back()["time"].push_back(kTimePartNames[static_cast<size_t>(part)]);
  }
  for (size_t i = 0; i < card.schema.dense.size(); ++i) {
    json["dense"].push_back({{"name", card.schema.dense[i]},
                             {"mean", card.scaler.means[i]},
                             {"deviation", card.scaler.deviations[i]}});
    if (card.scaler.lows.empty()) continue;
    json["dense"].back()["low"] = card.scaler.lows[i];
    json["dense"].back()["high"] = card.scaler.highs[i];
  }
  for (const Buckets& buckets : card.transforms.buckets) {
    json["buckets"].push_back({{"column", buckets.column},
                               {"edges", buckets.edges},
                               {"interpolates", buckets.interpolates},
                               {"frequent", buckets.frequent},
                               {"scale", buckets.scale}});
  }
  for (const Cross& cross : card.transforms.crosses) json["crosses"].push_back(cross);
  for (const TensorInfo& tensor : card.tensors)
    json["tensors"].push_back(
        {{"name", tensor.name}, {"shape", tensor.shape}, {"is_trained", tensor.is_trained}});
  if (!card.spec.labels.empty()) json["labels"] = card.spec.labels;
  if (card.negative_rate != 1) json["negative_rate"] = card.negative_rate;
  if (card.revision > 0) json["revision"] = card.revision;
  if (card.weight_scaler) {
    json["weight_limit"] = WeightScaler::kLargest;
    json["amounts"] = Json::array();
    const auto& rules = card.weight_scaler->rules;
    for (const auto& [id, rule] : std::map(rules.begin(), rules.end())) {
      json["amounts"].push_back({{"slot", id.first},
                                 {"key", id.second},
                                 {"center", rule.center},
                                 {"factor", rule.factor},
                                 {"low", rule.low},
                                 {"high", rule.high}});
    }
  }
  return JsonText(json);
}

std::string DerivedJson(const ModelCard& card) {
  const Schema inputs = card.Inputs();
  const ModelLayout layout(card.spec, inputs);
  Json json = {{"has_cells", TraitsOf(card.format).has_cells},
               {"outputs", card.spec.OutputNames()},
               {"dense_table", card.Tables({}, {}, 0)[ModelLayout::kDense].name},
               {"layout",
                {{"columns", layout.columns},
                 {"factors", layout.factors},
                 {"has_pairs", layout.has_pairs},
                 {"bias", layout.bias},
                 {"column_weights", layout.column_weights},
                 {"column_vectors", layout.column_vectors},
                 {"layers", Json::array()},
                 {"output_weights", layout.output_weights},
                 {"size", layout.dense_size}}},
               {"dense", Json::array()},
               {"slots", Json::array()},
               {"buckets", Json::array()},
               {"crosses", Json::array()}};
  for (const ModelLayout::Layer& layer : layout.layers)
    json["layout"]["layers"].push_back({layer.inputs, layer.outputs, layer.weights, layer.biases});
  for (const auto& [name, width] : card.schema.DenseSlots())
    json["dense"].push_back({{"name", name}, {"width", width}});
  for (const Slot& slot : inputs.slots)
    json["slots"].push_back({{"mean", slot.mean}, {"scale", slot.scale}});
  for (const Buckets& buckets : card.transforms.buckets) json["buckets"].push_back(KeysOf(buckets));
  for (const Cross& cross : card.transforms.crosses) {
    json["crosses"].push_back({{"seed", HashBytes(SlotNameOf(cross))},
                               {"slots", card.transforms.SlotsOf(cross, card.schema)},
                               {"max_ids", kMaxCrossedIds[cross.size()]}});
  }
  return JsonText(json);
}

}  // namespace parashard
