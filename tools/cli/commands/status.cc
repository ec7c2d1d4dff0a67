#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/json.h"
#include "common/text.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/calls/channel.h"
#include "tools/cli/commands/commands.h"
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
  if (servers.empty()) return Invalid("name the servers as HOST:PORT, or set ", kList);
  return servers;
}

}  // namespace

Exit ShowStatus(Process& process, const StatusFlags& flags) {
  const absl::StatusOr<std::vector<Endpoint>> servers = ChooseServers(flags);
  if (!servers.ok()) return process.Fail(servers.status(), Exit::kUsageError);
  absl::StatusOr<Runtime> runtime = process.StartRuntime(VariableExceptMetrics);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  constexpr Seconds kTimeout(5);
  // This gives ten heartbeats a second. Log lines about waiting are dropped.
  runtime->timeouts = {.peer = Seconds(1)};
  runtime->log = [](std::string_view) {};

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
  for (ServerWatcher& watcher : watchers) {
    const Report report = watcher.MakeReport(kTimeout);
    text += ReportAsText(reports.size(), report);
    are_healthy &= report["error"].is_null();
    reports.push_back(report);
  }
  if (flags.json) {
    text = JsonText(Report{{"servers", reports}}) + "\n";
  }
  if (const absl::Status printed = Process::Print(text); !printed.ok())
    return process.Fail(printed);
  return are_healthy ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace parashard
