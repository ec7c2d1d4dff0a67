#include "worker/data/data_checks.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace parashard {
namespace {

bool IsWhole(const OtherLabels& labels) { return labels.size() < Samples::kMaxOtherLabels; }

std::string Join(const OtherLabels& labels) {
  const auto quote = [](std::string* out, const std::string& label) { *out += Quoted(label); };
  return absl::StrJoin(labels, ", ", quote) + (IsWhole(labels) ? "" : ", ...");
}

std::string Positives(const JobConfig& job, std::string_view between) {
  const auto quote = [](std::string* out, const std::string& label) { *out += Quoted(label); };
  return absl::StrJoin(job.read.format.positive, between, quote);
}

}  // namespace

absl::Status CheckOtherLabels(const JobConfig& job, const OtherLabels& trained,
                              std::string_view data, const OtherLabels& found) {
  for (const std::string& label : found) {
    if (!IsWhole(trained) || trained.contains(label)) continue;
    return Invalid(
        data, " has the label ", Quoted(label), ", which the training data lacks. Its labels are ",
        Positives(job, ", "), " (data.positive) and ", Join(trained),
        ", in any case. If it is another spelling of these, mend it with data.pipe_command. If it "
        "is a further negative label, list them all in data.negative.");
  }
  return absl::OkStatus();
}

std::string DescribeOtherLabels(const JobConfig& job, const OtherLabels& trained) {
  return absl::StrCat("the label ", Positives(job, " or "),
                      " is positive, and all of these count as negative: ", Join(trained));
}

absl::Status AgreeOnOtherLabels(TrainerContext& context, std::span<const Samples> blocks,
                                const std::string& name, bool is_training, OtherLabels& known) {
  if (context.job.read.format.positive.empty() || context.job.model.loss != Loss::kLogistic)
    return absl::OkStatus();
  const std::string_view between("\0", 1);
  OtherLabels found;
  for (const Samples& block : blocks) {
    if (found.size() < Samples::kMaxOtherLabels)
      found.insert(block.other_labels.begin(), block.other_labels.end());
  }
  PS_ASSIGN_OR_RETURN(const auto lists, context.membership.Gather("list the labels of " + name,
                                                                  absl::StrJoin(found, between)));
  for (const std::string& list : lists)
    found.merge(OtherLabels(absl::StrSplit(list, between, absl::SkipEmpty())));

  if (!is_training && !known.empty()) return CheckOtherLabels(context.job, known, name, found);
  const size_t before = known.size();
  if (before < Samples::kMaxOtherLabels) known.merge(found);
  if (known.size() > std::max<size_t>(before, 1) && context.is_trainer_0())
    context.runtime.log(DescribeOtherLabels(context.job, known));
  return absl::OkStatus();
}

absl::Status CheckHasPositives(const JobConfig& job, uint64_t positives) {
  // With data.negative, a misspelt label makes a bad row.
  const FormatOptions& format = job.read.format;
  if (job.model.loss != Loss::kLogistic || format.positive.empty() || !format.negative.empty() ||
      positives > 0)
    return absl::OkStatus();
  return Invalid("no training sample has the label ", Positives(job, " or "),
                 " that data.positive names");
}

absl::Status CheckHasBothLabels(const JobConfig& job, uint64_t positives, uint64_t samples) {
  // Fewer are only a trial of the job file.
  constexpr uint64_t kFewest = 100;
  if (job.online || job.model.loss != Loss::kLogistic || samples < kFewest ||
      (positives > 0 && positives < samples))
    return absl::OkStatus();
  return Invalid("all ", WithCommas(samples), " samples are ",
                 positives == 0 ? "negative" : "positive",
                 ", so there is nothing to learn. Check data.train and data.label.");
}

absl::Status CheckBadRowCount(const JobConfig& job, uint64_t count) {
  if (count <= job.max_bad_rows) return absl::OkStatus();
  return Invalid("the data has ", Counted(count, "bad row"), ", more than the ",
                 WithCommas(job.max_bad_rows), " that data.max_bad_rows allows");
}

absl::Status NoSamples(const JobConfig& job, std::string_view key) {
  if (job.validation_share > 0.0 && key != "data.test") {
    return Invalid("no samples are left for ", key, ": the files hold too few for a share of ",
                   *job.validation_share, " in data.validation");
  }
  return Invalid("the files of ", key, " hold no samples",
                 job.read.has_pipe() ? ", or data.pipe_command prints none" : "");
}

absl::StatusOr<std::optional<size_t>> FindGroupSlot(const JobConfig& job, const Schema& schema) {
  if (job.group.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const Slot& slot : schema.slots) {
    if (slot.name == job.group) return names.size();
    names.push_back(slot.name);
  }
  return Invalid("data.group must name a sparse column, and ", Quoted(job.group), " is none.",
                 DidYouMean(job.group, names));
}

std::optional<std::string> NoteSharedIds(const Schema& schema, const Samples& block) {
  std::map<Key, size_t> slot_of;
  for (size_t cell = 0; cell < std::min<size_t>(block.size(), 1000) * block.slot_count; ++cell) {
    const size_t slot = cell % block.slot_count;
    if (!schema.slots[slot].name_space.empty()) continue;
    for (size_t i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i) {
      const size_t first = slot_of.try_emplace(block.ids[i], slot).first->second;
      if (first == slot) continue;
      return absl::StrCat(
          "the slots ", Quoted(schema.slots[first].name), " and ", Quoted(schema.slots[slot].name),
          " both have the id ", block.ids[i],
          ", and share its row. To keep them apart, set data.column.NAME.namespace.");
    }
  }
  return std::nullopt;
}

}  // namespace parashard
