#include "worker/online/partition_loader.h"

#include <utility>

#include "worker/data/column_changes.h"

namespace parashard {

// A fault in another partition must not stop the present one. It shows again at its own turn.
std::optional<PartitionFiles> PartitionLoader::FindIgnoringErrors(Partition partition) {
  context_.times.Begin(Activity::kWaiting);
  return context_.is_trainer_0() ? watcher_.Find(partition).value_or(std::nullopt) : std::nullopt;
}

absl::StatusOr<std::optional<PartitionLoader::Opened>> PartitionLoader::Open(
    Partition partition, const std::optional<PartitionFiles>& found,
    const JobData::Layout& layout) {
  const std::string name = "the partition " + online_.NameOf(partition);
  PS_ASSIGN_OR_RETURN(const auto texts,
                      context_.membership.Gather("find " + name, found ? found->ToText() : ""));
  if (texts[0].empty()) return std::nullopt;
  Opened opened{PartitionFiles::FromText(texts[0], context_.job.folder)};
  if (!opened.arrival.skipped_because.empty() || !IsUsable(opened.arrival)) return opened;
  using enum JobData::Use;
  const JobData::Use use = !card_                                 ? kTraining
                           : ChangesColumns(context_.job, *card_) ? kRevising
                                                                  : kScoring;
  PS_ASSIGN_OR_RETURN(opened.data,
                      JobData::Open(context_, card_, opened.arrival.files, use, name, layout));
  return opened;
}

// A typo in a pattern must not be taken for missing data, so in the first partition every pattern
// must match.
bool PartitionLoader::IsUsable(const PartitionFiles& arrival) const {
  return arrival.unmatched_pattern.empty() ||
         (online_.if_late == IfLate::kSkip && card_.has_value());
}

absl::StatusOr<std::optional<PartitionLoader::Opened>> PartitionLoader::Find(
    Partition partition, const JobData::Layout& layout) {
  return Open(partition, FindIgnoringErrors(partition), layout);
}

absl::Status PartitionLoader::Preload(Partition partition) {
  PS_ASSIGN_OR_RETURN(preloaded_, Find(partition));
  return absl::OkStatus();
}

absl::StatusOr<PartitionLoader::Opened> PartitionLoader::Await(
    Partition partition, absl::FunctionRef<void()> before_waiting,
    absl::FunctionRef<absl::Status()> while_waiting) {
  std::optional<Opened> opened = std::exchange(preloaded_, std::nullopt);
  while (!opened) {
    std::optional<PartitionFiles> found = FindIgnoringErrors(partition);
    if (context_.is_trainer_0() && !found) {
      before_waiting();
      const Clock& clock = context_.runtime.clock;
      constexpr Seconds kInterval(3);
      Seconds next_turn = clock.Now() + kInterval;
      // This is a turn of the other trainers' loop, in which nothing is found.
      const auto take_turn = [&]() -> absl::Status {
        if (!context_.is_resizable || clock.Now() < next_turn) return absl::OkStatus();
        next_turn = clock.Now() + kInterval;
        PS_RETURN_IF_ERROR(Open(partition, std::nullopt).status());
        return while_waiting();
      };
      PS_ASSIGN_OR_RETURN(found, watcher_.Await(partition, clock, context_.runtime.log, take_turn));
    }
    PS_ASSIGN_OR_RETURN(opened, Open(partition, found));
    if (!opened) PS_RETURN_IF_ERROR(while_waiting());
  }
  const std::string name = online_.NameOf(partition);
  const std::string& unmatched_pattern = opened->arrival.unmatched_pattern;
  if (!IsUsable(opened->arrival)) {
    return Refused(name, " is done, but ", unmatched_pattern,
                   ". To go on without the partition, list it in online.skip.");
  }
  if (!unmatched_pattern.empty() && context_.is_trainer_0())
    context_.runtime.log(absl::StrCat(name, ": ", unmatched_pattern));
  return *std::move(opened);
}

}  // namespace parashard
