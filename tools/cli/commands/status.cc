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

// Listens to one server until it has said enough for rates. Thread-safe.
class Watch {
 public:
  Watch(const Runtime& runtime, uint32_t index, const Endpoint& endpoint)
      : clock_(runtime.clock),
        endpoint_(endpoint),
        channel_(runtime, MemberName(true, index), endpoint,
                 {.on_failure = [this](const absl::Status& why) { Fail(why); },
                  .on_status = [this](const Opened& pong) { Hear(pong); }}) {
    channel_.Connect();
  }

  bool is_done() {
    const std::lock_guard lock(mutex_);
    return !error_.empty() || (first_ && GivesRates(*first_, last_));
  }

  Report Conclude(Seconds waited) {
    const std::lock_guard lock(mutex_);
    if (!first_ && error_.empty()) error_ = "it did not answer within " + FormatSeconds(waited);
    if (error_.empty() && !GivesRates(*first_, last_) && clock_.Now() - last_heard_ > waited / 2) {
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

  void Hear(const Opened& pong) {
    auto status = Unpack<proto::ServerStatusT>(pong.message.header, "its status");
    if (!status.ok()) return Fail(Refused("it is no table server"));
    const std::lock_guard lock(mutex_);
    // A server that has only just started has yet to publish some of its figures.
    if (!first_ || (!TellsOfTables(*first_) && TellsOfTables(*status))) first_ = *status;
    last_ = *std::move(status);
    last_heard_ = clock_.Now();
    error_ = pong.envelope.text;
  }

  static bool TellsOfTables(const proto::ServerStatusT& status) {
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
  if (!servers.ok()) return process.Fail(servers.status(), Exit::kWrongCall);
  absl::StatusOr<Runtime> runtime = process.StartRuntime(VariableExceptMetrics);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kWrongCall);
  constexpr Seconds kPatience(5);
  // For ten heartbeats a second, and no word of waiting.
  runtime->timeouts = {.peer = Seconds(1)};
  runtime->log = [](std::string_view) {};

  std::deque<Watch> watches;
  for (const Endpoint& server : *servers) watches.emplace_back(*runtime, watches.size(), server);
  const Seconds end = runtime->clock.Now() + kPatience;
  while (!std::ranges::all_of(watches, &Watch::is_done) && runtime->clock.Now() < end) {
    if (const absl::Status stop = process.cancellation().status(); !stop.ok())
      return process.Fail(stop);
    std::this_thread::sleep_for(Seconds(0.05));
  }

  Report reports = Report::array();
  std::string text;
  bool are_well = true;
  for (Watch& watch : watches) {
    const Report report = watch.Conclude(kPatience);
    text += ReportAsText(reports.size(), report);
    are_well &= report["error"].is_null();
    reports.push_back(report);
  }
  if (flags.json) {
    text = JsonText(Report{{"servers", reports}}) + "\n";
  }
  if (const absl::Status printed = Process::Print(text); !printed.ok())
    return process.Fail(printed);
  return are_well ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace parashard
