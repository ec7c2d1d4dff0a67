// `parashard drain`: moves a server's partitions to the others.

#include <algorithm>
#include <memory>
#include <string>

#include "common/concurrency/future.h"
#include "common/concurrency/interrupt.h"
#include "common/text.h"
#include "communicator/client/session.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/map_watcher.h"

namespace parashard {
namespace {

// A server of a cluster answers OpenSession with its coordinator. Any other refuses this one, as it
// names no place in a list.
absl::StatusOr<std::string> AskForCoordinator(const Runtime& runtime, const Endpoint& server,
                                              const Interrupt& interrupt) {
  Channel channel(runtime, "the server", server);
  const auto reply = channel
                         .Start(proto::Service::Tables, {Pack(TableRequest(proto::OpenSessionT()))},
                                2 * runtime.timeouts.failover)
                         .Wait(interrupt);
  if (absl::IsInvalidArgument(reply.status())) {
    return Refused(channel.peer(), " was not started with --coordinator, so its rows cannot move");
  }
  if (absl::IsDeadlineExceeded(reply.status()))
    return Refused(reply.status().message(), ". For a server that is down, give --coordinator.");
  PS_RETURN_IF_ERROR(reply.status());
  PS_ASSIGN_OR_RETURN(const auto answer, Unpack<proto::TableReplyT>(reply->header, "its reply"));
  return answer.coordinator;
}

// The map may know the server by a name, or by a number.
absl::StatusOr<Member> FindMember(const ClusterMap& map, const Endpoint& server) {
  if (const Member* member = map.FindAt(server)) return *member;
  std::vector<Endpoint> known;
  for (const auto& [id, member] : map.members) {
    if (member.endpoint.port == server.port && ShareAnAddress(member.endpoint.host, server.host))
      return *map.FindAt(member.endpoint);
    known.push_back(member.endpoint);
  }
  return absl::NotFoundError(absl::StrCat("the cluster has no server ", server.ToString(),
                                          ". It has ", JoinEndpoints(known), "."));
}

// Succeeds also if no answer comes. The map shows whether the request must be repeated.
absl::Status Ask(MapWatcher& watcher, const Endpoint& server, bool gives_up,
                 const Interrupt& interrupt) {
  const Future<absl::Status> asked;
  watcher.coordinator().Call(
      proto::DrainMemberT{.host = server.host, .port = server.port, .gives_up = gives_up},
      [asked](const absl::StatusOr<Message>& reply) { asked.Set(reply.status()); });
  const absl::Status answer = asked.Wait(interrupt);
  return absl::IsDeadlineExceeded(answer) || absl::IsUnavailable(answer) ? absl::OkStatus()
                                                                         : answer;
}

// Does not wait for the server's partitions to be reset, as they may wait for other servers too.
absl::Status GiveUp(Process& process, const Runtime& runtime, MapWatcher& watcher,
                    const Endpoint& server) {
  const Interrupt interrupt = [&] { return process.cancellation().status(); };
  PS_ASSIGN_OR_RETURN(auto map, watcher.AwaitFirst(process.cancellation()));
  PS_ASSIGN_OR_RETURN(const Member member, FindMember(*map, server));
  const auto is_awaited = [&](const auto& entry) {
    const Member& one = entry.second;
    return one.endpoint == member.endpoint && one.is_down && !one.is_given_up;
  };
  if (!member.is_down && std::ranges::none_of(map->members, is_awaited))
    return Refused(server.ToString(), " is running. Drain it without --give-up.");
  while (std::ranges::any_of(map->members, is_awaited)) {
    PS_RETURN_IF_ERROR(Ask(watcher, member.endpoint, /*gives_up=*/true, interrupt));
    PS_RETURN_IF_ERROR(Sleep(runtime.clock, Seconds(0.05), interrupt));
    PS_ASSIGN_OR_RETURN(map, watcher.newest());
  }
  return Process::Print(absl::StrCat("the cluster no longer waits for ", server.ToString(), "\n"));
}

// Other servers may have stopped since the coordinator accepted the drain.
absl::Status CheckHasRoom(const ClusterMap& map, const Endpoint& server) {
  const size_t left = std::ranges::count_if(map.members, [](const auto& entry) {
    return !entry.second.is_down && !entry.second.is_draining;
  });
  if (left >= map.replica_count) return absl::OkStatus();
  return Refused("the drain of ", server.ToString(), " cannot go on with ", Counted(left, "server"),
                 " left for ", Counted(map.replica_count, "replica"), ". Add a server.");
}

absl::Status RunDrain(Process& process, const Runtime& runtime, MapWatcher& watcher,
                      const Endpoint& server) {
  constexpr Seconds kNoticeInterval(10);
  const Interrupt interrupt = [&] { return process.cancellation().status(); };
  PS_ASSIGN_OR_RETURN(auto map, watcher.AwaitFirst(process.cancellation()));
  PS_ASSIGN_OR_RETURN(const Member member, FindMember(*map, server));
  const uint64_t id = member.incarnation.member;
  const auto is_leaving = [&] {
    const auto now = map->members.find(id);
    return now == map->members.end() || now->second.is_draining;
  };
  Seconds last_contact = runtime.clock.Now();
  for (Seconds next_notice = runtime.clock.Now() + kNoticeInterval;
       !is_leaving() || map->Uses(id);) {
    if (map->members.at(id).is_down && map->CountPrimaries(id) > 0) {
      return Refused(server.ToString(),
                     " is down, so its partitions cannot move. Start it again. If its folder is "
                     "gone, pass --give-up, which loses the rows that no other server has.");
    }
    PS_RETURN_IF_ERROR(is_leaving() ? CheckHasRoom(*map, server)
                                    : Ask(watcher, member.endpoint, /*gives_up=*/false, interrupt));
    const std::string absence = watcher.coordinator().DescribeAbsence();
    if (absence.empty()) last_contact = runtime.clock.Now();
    if (runtime.clock.Now() - last_contact > runtime.timeouts.peer)
      return absl::UnavailableError(absl::StrCat("the drain cannot go on: ", absence));
    if (runtime.clock.Now() >= next_notice) {
      next_notice += kNoticeInterval;
      runtime.log(
          absl::StrCat(server.ToString(), " still holds ",
                       Counted(map->CountPrimaries(id) + map->CountBackups(id), "partition"),
                       absence.empty() ? "" : ", and ", absence));
    }
    PS_RETURN_IF_ERROR(Sleep(runtime.clock, Seconds(0.05), interrupt));
    PS_ASSIGN_OR_RETURN(map, watcher.newest());
  }
  return Process::Print(absl::StrCat(server.ToString(), " holds no partitions\n"));
}

}  // namespace

Exit Drain(Process& process, const DrainFlags& flags) {
  const absl::StatusOr<Endpoint> server = At("ENDPOINT", Endpoint::Parse(flags.endpoint));
  if (!server.ok()) return process.Fail(server.status(), Exit::kUsageError);
  const absl::StatusOr<Runtime> runtime = process.StartRuntime(VariableExceptMetrics);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  absl::StatusOr<std::string> url = CoordinatorUrl(flags.coordinator);
  if (url->empty())
    url = AskForCoordinator(*runtime, *server, [&] { return process.cancellation().status(); });
  if (!url.ok()) return process.Fail(url.status());
  const auto watcher = MapWatcher::Start(*runtime, *url);
  if (!watcher.ok()) return process.Fail(watcher.status(), Exit::kUsageError);
  return process.Finish(
      (flags.gives_up ? GiveUp : RunDrain)(process, *runtime, **watcher, *server));
}

}  // namespace parashard
