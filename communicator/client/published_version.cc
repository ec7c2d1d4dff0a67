#include "communicator/client/published_version.h"

#include <algorithm>

#include "common/concurrency/interrupt.h"
#include "common/text.h"

namespace parashard {
namespace {

std::optional<PublishedVersion> NewestInCommon(const Servers::Replies& replies) {
  for (const proto::VersionId& version : replies[0].versions) {
    const auto holds_it = [&](const proto::TableReplyT& reply) {
      return std::ranges::count(reply.versions, version.id(), &proto::VersionId::id) > 0;
    };
    if (std::ranges::all_of(replies, holds_it))
      return PublishedVersion{version.id(), version.number()};
  }
  return std::nullopt;
}

absl::Status NoCommonVersion(const Servers::Replies& replies) {
  std::vector<std::string> states;
  for (const proto::TableReplyT& reply : replies) {
    states.push_back(absl::StrCat(
        "server ", states.size(),
        reply.versions.empty() ? " has none"
                               : absl::StrCat(" is at version ", reply.versions[0].number())));
  }
  return absl::DeadlineExceededError("no published version is on all the followers: " +
                                     Listed(states));
}

}  // namespace

absl::StatusOr<PublishedVersion> PublishedVersion::Take(Servers& servers,
                                                        const Interrupt& interrupt) {
  const Runtime& runtime = servers.runtime();
  const Seconds end = runtime.clock.Now() + runtime.timeouts.peer;
  while (true) {
    PS_ASSIGN_OR_RETURN(const Servers::Replies replies,
                        servers.ReadAll(TableRequest(proto::ListVersionsT{}), interrupt));
    if (const std::optional<PublishedVersion> newest = NewestInCommon(replies)) return *newest;
    if (runtime.clock.Now() >= end) return NoCommonVersion(replies);
    PS_RETURN_IF_ERROR(Sleep(runtime.clock, Seconds(0.02), interrupt));
  }
}

}  // namespace parashard
