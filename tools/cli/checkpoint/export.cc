#include <filesystem>
#include <map>

#include "checkpoint/convert/safetensors.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/io/url.h"
#include "common/json.h"
#include "common/text.h"
#include "model/card.h"
#include "nlohmann/json.hpp"
#include "tools/cli/checkpoint/checkpoint_commands.h"

namespace parashard {
namespace {

// With this and docs/internals/checkpoint-format.md, another program can score with the tensors.
std::string AsJson(const ModelCard& card) {
  using Json = nlohmann::ordered_json;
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

absl::Status Export(const ExportFlags& flags, const Cancellation& cancellation) {
  LocalOrS3FileSystem files;
  PS_ASSIGN_OR_RETURN(const CheckpointReader checkpoint,
                      CheckpointReader::Open(files, flags.folder));
  ExportOptions options{.with_optimizer_state = flags.with_optimizer_state};
  if (const auto encoded = checkpoint.Attachment(ModelCard::kAttachment); encoded.ok()) {
    PS_ASSIGN_OR_RETURN(const ModelCard card, At(checkpoint.folder(), ModelCard::Decode(*encoded)));
    options.metadata[ModelCard::kAttachment] = AsJson(card);
  }
  return ExportSafetensors(checkpoint, files, flags.file, options, cancellation);
}

}  // namespace

Exit ExportCheckpoint(Process& process, const ExportFlags& flags) {
  std::error_code ignored;
  const std::filesystem::file_status existing =
      std::filesystem::symlink_status(flags.file, ignored);
  if (flags.file == "-")
    return process.Fail(Invalid("an export cannot go to standard output"), Exit::kUsageError);
  if (IsUrl(flags.file))
    return process.Fail(Invalid("an export must go to a local file"), Exit::kUsageError);
  if (const std::string ending = std::filesystem::path(flags.file).extension();
      !ending.empty() && ending != ".safetensors") {
    return process.Fail(
        Invalid(flags.file, ": the ending ", Quoted(ending),
                " names no format that parashard exports. It writes only safetensors: give a name "
                "that ends in .safetensors."),
        Exit::kUsageError);
  }
  if (exists(existing) && !(is_regular_file(existing) && flags.file.ends_with(".safetensors"))) {
    return process.Fail(
        Refused(flags.file,
                " exists. An export replaces only a plain file whose name ends in .safetensors."));
  }
  return process.Finish(Export(flags, process.cancellation()));
}

}  // namespace parashard
