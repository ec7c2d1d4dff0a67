#include "model/card.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/text.h"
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

void EncodeTransforms(const Transforms& transforms, proto::ModelCardT& card) {
  for (const auto& [column, edges, interpolates, frequent, count, scale] : transforms.buckets) {
    card.buckets.push_back(std::make_unique<proto::BucketsT>(
        proto::BucketsT{{}, column, edges, interpolates, frequent, count, scale}));
  }
  for (const Cross& cross : transforms.crosses)
    card.crosses.push_back(std::make_unique<proto::CrossT>(proto::CrossT{{}, cross}));
}

Transforms DecodeTransforms(const proto::ModelCardT& card) {
  Transforms transforms;
  for (const auto& one : card.buckets)
    transforms.buckets.push_back(
        {one->column, one->edges, one->interpolates, one->frequent, one->count, one->scale});
  for (const auto& cross : card.crosses) transforms.crosses.push_back(cross->columns);
  return transforms;
}

std::string Describe(const TensorInfo& tensor) {
  return absl::StrCat(Quoted(tensor.name), " of the shape [", absl::StrJoin(tensor.shape, ", "),
                      "]", tensor.is_trained ? "" : ", untrained");
}

bool HasValidScaling(const proto::ModelCardT& card) {
  const auto is_ordered = [](const proto::WeightRule& rule) { return rule.low() <= rule.high(); };
  return std::isfinite(card.label_offset) && std::isfinite(card.label_scale) &&
         card.label_scale > 0 && card.sample_weight_unit > 0 && card.sample_weight_unit <= 1 &&
         card.negative_rate > 0 && card.negative_rate <= 1 &&
         (card.dense_lows.empty() || card.dense_lows.size() == card.dense_means.size()) &&
         std::ranges::equal(card.dense_lows, card.dense_highs, std::less_equal()) &&
         (card.weight_scaling == nullptr ||
          std::ranges::all_of(card.weight_scaling->rules, is_ordered));
}

}  // namespace

size_t TensorInfo::size() const {
  return std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
}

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
  EncodeTransforms(transforms, card);
  card.ignored = ignored;
  card.revision = revision;
  card.labels = spec.labels;
  card.negative_rate = negative_rate;
  card.dropout = spec.dropout;
  card.module_name = spec.module;
  card.args = spec.args;
  for (const auto& [name, shape, is_trained] : tensors)
    card.tensors.push_back(
        std::make_unique<proto::TensorT>(proto::TensorT{{}, name, shape, is_trained}));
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
  const ModelSpec spec{static_cast<ModelType>(card.type),
                       static_cast<Loss>(card.loss),
                       card.dim,
                       card.hidden,
                       card.labels,
                       card.dropout,
                       card.module_name,
                       card.args};
  PS_RETURN_IF_ERROR(spec.Validate());
  ModelCard decoded{
      spec,
      DecodeSchema(*card.schema),
      {card.dense_means, card.dense_deviations, card.dense_lows, card.dense_highs},
      static_cast<Format>(card.format),
      {card.other_labels.begin(), card.other_labels.end()},
      {card.label_offset, card.label_scale},
      card.weight_scaling ? std::optional(DecodeWeightScaler(*card.weight_scaling)) : std::nullopt,
      {rule, card.decimal_mark != 0 ? std::optional<char>(card.decimal_mark) : std::nullopt},
      card.sample_weight_unit,
      DecodeTransforms(card),
      card.ignored,
      card.revision,
      card.negative_rate};
  for (const auto& tensor : card.tensors)
    decoded.tensors.push_back({tensor->name, tensor->shape, tensor->is_trained});
  for (const auto& slot : card.schema->slots) {
    if (std::ranges::any_of(slot->time,
                            [](uint8_t part) { return part >= std::size(kTimePartNames); }))
      return Invalid("the model reads a part of a time that this release does not know");
  }
  PS_RETURN_IF_ERROR(At("the model's description", decoded.transforms.CheckFits(decoded.schema)));
  return decoded;
}

void ModelCard::Scale(Samples& samples) const {
  if (weight_scaler) weight_scaler->Apply(samples);
  transforms.Apply(schema, samples);
  scaler.Apply(samples);
  label_scaler.Apply(samples);
  if (sample_weight_unit == 1) return;
  for (float& weight : samples.weights) weight /= sample_weight_unit;
}

std::vector<TableSpec> ModelCard::Tables(const Optimizer& sparse, const Optimizer& dense,
                                         uint64_t seed) const {
  const ModelLayout layout(spec, Inputs());
  std::vector<TableSpec> tables = {
      layout.Tables(sparse, dense, seed, initial_range)[ModelLayout::kSparse]};
  // A table keeps its size, so other columns need another table.
  const auto add = [&](size_t size, const Optimizer& optimizer) {
    tables.push_back(TableSpec::Dense(absl::StrCat(ModelLayout::kTableNames[tables.size()],
                                                   revision > 0 ? absl::StrCat("_", revision) : ""),
                                      size, optimizer));
  };
  if (spec.type != ModelType::kTorch) {
    tables[ModelLayout::kSparse].dim *= spec.label_count();
    add(layout.dense_size * spec.label_count(), dense);
    return tables;
  }
  size_t trained = 0;
  size_t untrained = 0;
  for (const TensorInfo& tensor : tensors)
    (tensor.is_trained ? trained : untrained) += tensor.size();
  add(std::max<size_t>(trained, 1), dense);
  // A buffer's "gradient" is its change, so a step averages the trainers' buffers.
  Optimizer averaging = Optimizer::Default(OptimizerKind::kSgd);
  averaging.lr = 1;
  if (untrained > 0) add(untrained, averaging);
  return tables;
}

absl::Status ModelCard::CheckTensors(const std::vector<TensorInfo>& found) const {
  const auto [stored, own] = std::ranges::mismatch(tensors, found);
  if (stored == tensors.end() && own == found.end()) return absl::OkStatus();
  return Refused("the module has ", own == found.end() ? "nothing" : Describe(*own),
                 " where the stored model, which is of ", spec.module, ", has ",
                 stored == tensors.end() ? "nothing" : Describe(*stored));
}

}  // namespace parashard
