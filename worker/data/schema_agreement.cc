#include "worker/data/schema_agreement.h"

#include <algorithm>

#include "common/flat.h"
#include "dataset/features/column_inference.h"
#include "dataset/schema/schema_codec.h"
#include "dataset/survey/slot_survey.h"
#include "worker/context/gather.h"

namespace parashard {

absl::Status AgreeOnSlots(TrainerContext& context, const std::vector<FileShare>& own_files,
                          const std::string& name, ReadOptions& read) {
  context.times.Begin(Activity::kLoading);
  PS_ASSIGN_OR_RETURN(const SlotCounts own,
                      SurveySlots(own_files, read, context.threads, context.cancellation));
  PS_ASSIGN_OR_RETURN(const auto texts,
                      context.membership.Gather("find the slots of " + name, own.ToText()));
  SlotCounts all;
  for (const std::string& text : texts) all.Merge(SlotCounts::FromText(text));
  read.format.slots = all.Declarations();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Schema>> AgreeOnSchema(
    Membership& membership, const Dataset& own, const std::string& name,
    const std::function<std::vector<FileShare>(uint32_t)>& files_of) {
  const Buffer packed = own.schema ? Pack(EncodeSchema(*own.schema)) : Buffer();
  PS_ASSIGN_OR_RETURN(const auto all, membership.Gather("load " + name, packed.view()));
  const auto first_file_of = [&](uint32_t rank) {
    const std::vector<FileShare> shares = files_of(rank);
    return shares.empty() ? "no file" : shares[0].file.path + (shares.size() > 1 ? ", ..." : "");
  };
  std::optional<Schema> agreed;
  size_t first = 0;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].empty()) continue;
    PS_ASSIGN_OR_RETURN(const auto encoded,
                        Unpack<proto::FeatureSchemaT>(Buffer::CopyOf(all[rank]), "a schema"));
    const Schema schema = DecodeSchema(encoded);
    if (!agreed) {
      agreed = schema;
      first = rank;
    } else if (const auto difference = schema.DifferenceFrom(*agreed)) {
      return Invalid("the data of trainer ", rank, " (", first_file_of(rank),
                     "), unlike that of trainer ", first, " (", first_file_of(first), "), ",
                     *difference, ". To use only some columns, list them in data.sparse.");
    }
  }
  return agreed;
}

absl::StatusOr<std::optional<Schema>> AgreeOnInference(Membership& membership, const Dataset& own,
                                                       const std::string& name,
                                                       const ReadOptions& read,
                                                       const Schema& schema) {
  std::vector<SlotEvidence> slots(schema.slots.size());
  for (const size_t slot : own.continuous_slots) slots[slot].has_amounts = true;
  uint64_t left = kSamplesToInferFrom / membership.role().trainer_count;
  for (const Samples& block : own.blocks) {
    ObserveIds(block, left, slots);
    left -= std::min(left, block.size());
  }
  PS_ASSIGN_OR_RETURN(const auto all,
                      GatherMany<SlotEvidence>(membership, "infer the columns of " + name, slots));
  return InferColumns(read.format, schema, all);
}

}  // namespace parashard
