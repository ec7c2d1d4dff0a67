#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>
#include <tuple>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/json.h"
#include "common/text.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/calls/channel.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/map_watcher.h"
#include "tools/cli/commands/server_report.h"

namespace parashard {
namespace {

// Collects the statuses in one server's heartbeat replies until two are far enough apart to give
// rates. Thread-safe.
class ServerWatcher {
 public:
  ServerWatcher(const Runtime& runtime, uint32_t index, const Endpoint& endpoint)
      : clock_(runtime.clock),
        endpoint_(endpoint),
        channel_(runtime, MemberName(true, index), endpoint,
                 {.on_failure = [this](const absl::Status& why) { Fail(why); },
                  .on_status = [this](const ReceivedMessage& pong) { OnStatus(pong); }}) {
    channel_.Connect();
  }

  bool is_done() {
    const std::lock_guard lock(mutex_);
    return !error_.empty() || (first_ && CanComputeRates(*first_, last_));
  }

  Report MakeReport(Seconds waited) {
    const std::lock_guard lock(mutex_);
    if (!first_ && error_.empty()) error_ = "it did not answer within " + FormatSeconds(waited);
    if (error_.empty() && !CanComputeRates(*first_, last_) &&
        clock_.Now() - last_heard_ > waited / 2) {
      error_ = "it has stopped answering";
      first_.reset();
    }
    Report report = {{"endpoint", endpoint_.ToString()},
                     {"state", "unreachable"},
                     {"error", error_.empty() ? Report() : Report(error_)}};
    if (first_) Describe(*first_, last_, report);
    return report;
  }

 private:
  void Fail(const absl::Status& why) {
    const std::lock_guard lock(mutex_);
    error_ = why.message();
  }

  void OnStatus(const ReceivedMessage& pong) {
    auto status = Unpack<proto::ServerStatusT>(pong.message.header, "its status");
    if (!status.ok()) return Fail(Refused("it is no table server"));
    const std::lock_guard lock(mutex_);
    // A server that has only just started has yet to publish some of its metrics.
    if (!first_ || (!HasTableMetrics(*first_) && HasTableMetrics(*status))) first_ = *status;
    last_ = *std::move(status);
    last_heard_ = clock_.Now();
    error_ = pong.envelope.text;
  }

  static bool HasTableMetrics(const proto::ServerStatusT& status) {
    return std::ranges::any_of(
        status.samples, [](const auto& sample) { return sample->name == "server_resident_bytes"; });
  }

  const Clock& clock_;
  const Endpoint endpoint_;
  std::mutex mutex_;
  std::optional<proto::ServerStatusT> first_;
  proto::ServerStatusT last_;
  Seconds last_heard_{0};
  std::string error_;
  Channel channel_;
};

absl::StatusOr<std::vector<Endpoint>> ChooseServers(const StatusFlags& flags) {
  constexpr char kList[] = "PADDLE_PSERVERS_IP_PORT_LIST";
  const bool are_given = !flags.endpoints.empty();
  PS_ASSIGN_OR_RETURN(
      std::vector<Endpoint> servers,
      ParseEndpoints(are_given ? "ENDPOINT" : kList,
                     are_given ? absl::StrJoin(flags.endpoints, ",") : ProcessVariable(kList)));
  if (servers.empty())
    return Invalid("name the servers as HOST:PORT, or give --coordinator, or set ", kList);
  return servers;
}

// In the order of their addresses.
std::vector<Endpoint> ServersOf(const ClusterMap& map) {
  std::vector<Endpoint> servers;
  for (const auto& [id, member] : map.members) {
    if (map.FindAt(member.endpoint) == &member) servers.push_back(member.endpoint);
  }
  std::ranges::sort(servers, {}, [](const Endpoint& one) { return std::tie(one.host, one.port); });
  return servers;
}

// The map is newer than the servers' metrics, and also knows of those that are down.
void AddPlacement(const ClusterMap& map, const Endpoint& server, Report& report) {
  const Member& member = *map.FindAt(server);
  report["primaries"] = map.CountPrimaries(member.incarnation.member);
  report["backups"] = map.CountBackups(member.incarnation.member);
  report["is_draining"] = member.is_draining;
}

void DescribeCluster(const ClusterMap& map, Report& whole, std::string& text) {
  whole["under_replicated"] = map.CountUnderReplicated();
  whole["moving"] = map.CountMoving();
  whole["replicas"] = map.replica_count;
  whole["map_version"] = map.version;
  whole["partitions"] = Report::array();
  for (uint32_t id = 0; id < map.partitions.size(); ++id) {
    Report replicas = Report::array();
    for (const Incarnation& replica : map.partitions[id].replicas)
      replicas.push_back(map.members.at(replica.member).endpoint.ToString());
    const ShardRange shards = map.ranges().ShardsOfPartition(id).own;
    whole["partitions"].push_back(
        {{"shards", {shards.begin, shards.end - 1}}, {"replicas", replicas}});
    if (const size_t live = map.CountLive(map.partitions[id]); live < map.replica_count) {
      absl::StrAppend(&text, map.NameOf(id), ": ", live, " of ",
                      Counted(map.replica_count, "replica"), "\n");
    }
  }
  absl::StrAppend(
      &text, "cluster: ",
      map.is_created()
          ? absl::StrCat(Counted(map.partitions.size(), "partition"), " with ",
                         Counted(map.replica_count, "replica"), ", ", map.CountUnderReplicated(),
                         " under-replicated, ", map.CountMoving(), " moving")
          : "waiting for its servers or its first client",
      "\n");
}

}  // namespace

Exit ShowStatus(Process& process, const StatusFlags& flags) {
  const std::string url = flags.endpoints.empty() ? CoordinatorUrl(flags.coordinator) : "";
  absl::StatusOr<std::vector<Endpoint>> servers =
      url.empty() ? ChooseServers(flags) : std::vector<Endpoint>();
  if (!servers.ok()) return process.Fail(servers.status(), Exit::kUsageError);
  absl::StatusOr<Runtime> runtime = process.StartRuntime(VariableExceptMetrics);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  constexpr Seconds kTimeout(5);
  // This gives ten heartbeats a second. Log lines about waiting are dropped.
  runtime->timeouts = {.peer = Seconds(1)};
  runtime->log = [](std::string_view) {};

  std::shared_ptr<const ClusterMap> map;
  if (!url.empty()) {
    const auto watcher = MapWatcher::Start(*runtime, url);
    if (!watcher.ok()) return process.Fail(watcher.status(), Exit::kUsageError);
    const auto first = (*watcher)->AwaitFirst(process.cancellation());
    if (!first.ok()) return process.Fail(first.status());
    map = *first;
    servers = ServersOf(*map);
  }
  std::deque<ServerWatcher> watchers;
  for (const Endpoint& server : *servers) watchers.emplace_back(*runtime, watchers.size(), server);
  const Seconds end = runtime->clock.Now() + kTimeout;
  while (!std::ranges::all_of(watchers, &ServerWatcher::is_done) && runtime->clock.Now() < end) {
    if (const absl::Status stop = process.cancellation().status(); !stop.ok())
      return process.Fail(stop);
    std::this_thread::sleep_for(Seconds(0.05));
  }

  Report reports = Report::array();
  std::string text;
  bool are_healthy = true;
  size_t under_replicated = 0;
  for (ServerWatcher& watcher : watchers) {
    Report report = watcher.MakeReport(kTimeout);
    if (map != nullptr) AddPlacement(*map, (*servers)[reports.size()], report);
    under_replicated = std::max(under_replicated, report.value("under_replicated", size_t{0}));
    report.erase("under_replicated");
    text += ReportAsText(reports.size(), report);
    are_healthy &= report["error"].is_null();
    reports.push_back(report);
  }
  Report whole = {{"servers", reports}, {"under_replicated", under_replicated}};
  if (map != nullptr) {
    DescribeCluster(*map, whole, text);
  } else if (under_replicated > 0) {
    absl::StrAppend(&text, "cluster: ", Counted(under_replicated, "partition"),
                    " under-replicated\n");
  }
  if (flags.json) text = JsonText(whole) + "\n";
  if (const absl::Status printed = Process::Print(text); !printed.ok())
    return process.Fail(printed);
  return are_healthy ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace parashard
