#include "worker/online/partition_feed.h"

#include <utility>

namespace parashard {

// A fault in another partition must not stop the present one. It shows again at its own turn.
std::optional<Arrival> PartitionFeed::LookQuietly(Partition partition) {
  team_.times.Begin(Activity::kWaiting);
  return team_.is_first() ? arrivals_.Look(partition).value_or(std::nullopt) : std::nullopt;
}

absl::StatusOr<std::optional<PartitionFeed::Opened>> PartitionFeed::Open(
    Partition partition, const std::optional<Arrival>& found) {
  const std::string name = "the partition " + online_.NameOf(partition);
  PS_ASSIGN_OR_RETURN(const auto texts,
                      team_.membership.Gather("find " + name, found ? found->ToText() : ""));
  if (texts[0].empty()) return std::nullopt;
  Opened opened{Arrival::FromText(texts[0], team_.job.folder)};
  if (!opened.arrival.skipped_because.empty() || !MayGoOn(opened.arrival)) return opened;
  const JobData::Use use = card_ ? JobData::Use::kScoring : JobData::Use::kTraining;
  PS_ASSIGN_OR_RETURN(opened.data, JobData::Open(team_, card_, opened.arrival.files, use, name));
  return opened;
}

// A slip in a pattern must not pass for missing data, so the first partition must have it all.
bool PartitionFeed::MayGoOn(const Arrival& arrival) const {
  return arrival.lack.empty() || (online_.if_late == IfLate::kSkip && card_.has_value());
}

absl::StatusOr<std::optional<PartitionFeed::Opened>> PartitionFeed::Look(Partition partition) {
  return Open(partition, LookQuietly(partition));
}

absl::Status PartitionFeed::Preload(Partition partition) {
  PS_ASSIGN_OR_RETURN(preloaded_, Look(partition));
  return absl::OkStatus();
}

absl::StatusOr<PartitionFeed::Opened> PartitionFeed::Await(
    Partition partition, absl::FunctionRef<void()> before_waiting) {
  std::optional<Opened> opened = std::exchange(preloaded_, std::nullopt);
  if (!opened) {
    std::optional<Arrival> found = LookQuietly(partition);
    if (team_.is_first() && !found) {
      before_waiting();
      PS_ASSIGN_OR_RETURN(found,
                          arrivals_.Await(partition, team_.runtime.clock, team_.runtime.log));
    }
    PS_ASSIGN_OR_RETURN(opened, Open(partition, found));
  }
  const std::string name = online_.NameOf(partition);
  const std::string& lack = opened->arrival.lack;
  if (!MayGoOn(opened->arrival)) {
    return Refused(name, " is done, but ", lack,
                   ". To go on without the partition, list it in online.skip.");
  }
  if (!lack.empty() && team_.is_first()) team_.runtime.log(absl::StrCat(name, ": ", lack));
  return *std::move(opened);
}

}  // namespace parashard
