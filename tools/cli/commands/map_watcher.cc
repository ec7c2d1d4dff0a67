#include "tools/cli/commands/map_watcher.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "common/concurrency/interrupt.h"
#include "common/text.h"
#include "communicator/client/server_source.h"

namespace parashard {

std::string CoordinatorUrl(const std::string& flag) {
  return flag.empty() ? NamedCoordinator(ProcessVariable)
                      : std::string(absl::StripAsciiWhitespace(flag));
}

absl::StatusOr<std::unique_ptr<MapWatcher>> MapWatcher::Start(const Runtime& runtime,
                                                              const std::string& url) {
  PS_ASSIGN_OR_RETURN(auto election,
                      At("--coordinator", FindCoordinator(url, ProcessVariable, runtime.log)));
  return std::make_unique<MapWatcher>(runtime, std::move(election));
}

MapWatcher::MapWatcher(const Runtime& runtime, std::shared_ptr<Election> election)
    : runtime_(runtime),
      url_(election->url()),
      coordinator_(runtime, std::move(election),
                   {.on_map =
                        [this](std::shared_ptr<const ClusterMap> map) {
                          const std::lock_guard lock(mutex_);
                          map_ = std::move(map);
                        },
                    .on_failure = [this](const absl::Status& why) { failure_.Cancel(why); }}) {
  coordinator_.Watch(/*creates_cluster=*/false);
}

absl::StatusOr<std::shared_ptr<const ClusterMap>> MapWatcher::newest() {
  PS_RETURN_IF_ERROR(failure_.status());
  const std::lock_guard lock(mutex_);
  return map_;
}

absl::StatusOr<std::shared_ptr<const ClusterMap>> MapWatcher::AwaitFirst(
    const Cancellation& cancellation) {
  const Seconds timeout = 2 * runtime_.timeouts.failover;
  for (const Seconds end = runtime_.clock.Now() + timeout; runtime_.clock.Now() < end;) {
    PS_ASSIGN_OR_RETURN(std::shared_ptr<const ClusterMap> map, newest());
    if (map != nullptr) return map;
    PS_RETURN_IF_ERROR(Sleep(runtime_.clock, Seconds(0.02), [&] { return cancellation.status(); }));
  }
  const std::string absence = coordinator_.DescribeAbsence();
  return absl::UnavailableError(absl::StrCat("no map has come from ", url_, " within ",
                                             FormatSeconds(timeout), absence.empty() ? "" : ": ",
                                             absence, ". Is any server of that cluster running?"));
}

}  // namespace parashard
