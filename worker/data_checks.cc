#include "worker/data_checks.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace parashard {
namespace {

using Labels = std::set<std::string>;

absl::StatusOr<Labels> GatherOtherLabels(const Dataset& dataset, const std::string& purpose,
                                         Membership& membership) {
  Labels own;
  for (const Samples& block : dataset.blocks) {
    if (own.size() >= Samples::kMostOtherLabels) break;
    for (const std::string& label : block.other_labels) own.insert(Quoted(label));
  }
  PS_ASSIGN_OR_RETURN(const auto lists, membership.Gather(purpose, absl::StrJoin(own, "\n")));
  Labels all;
  for (const std::string& list : lists)
    all.merge(Labels(absl::StrSplit(list, '\n', absl::SkipEmpty())));
  return all;
}

}  // namespace

absl::Status CheckOtherLabels(const std::string& positive, const Dataset& train,
                              const Dataset& test, Membership& membership, const Logger& log) {
  PS_ASSIGN_OR_RETURN(const Labels trained,
                      GatherOtherLabels(train, "list the training labels", membership));
  PS_ASSIGN_OR_RETURN(const Labels tested,
                      GatherOtherLabels(test, "list the test labels", membership));
  const bool is_whole = trained.size() < Samples::kMostOtherLabels;
  if (trained.size() > 1 && membership.role().rank == 0) {
    log(absl::StrCat("the label ", Quoted(positive),
                     " is positive, and all of these count as negative: ",
                     absl::StrJoin(trained, ", "), is_whole ? "" : ", ..."));
  }
  for (const std::string& label : tested) {
    if (is_whole && !trained.contains(label)) {
      return Invalid("the test data has the label ", label,
                     ", which the training data lacks. Its labels are ", Quoted(positive),
                     " (data.positive) and ", absl::StrJoin(trained, ", "), ".");
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> NoteSharedIds(const Schema& schema, const Dataset& train) {
  if (train.blocks.empty()) return std::nullopt;
  const Samples& block = train.blocks[0];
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
