#include "tools/launch/local_cluster.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>

#include "common/random.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "communicator/cluster/role.h"
#include "tools/launch/reserved_port.h"

namespace parashard {
namespace {

constexpr char kLinkVariable[] = "_PARASHARD_LAUNCHER";
constexpr int kLinkDescriptor = 3;
constexpr size_t kLongestReport = 16 << 10;  // Well within a pipe's room, so a report never blocks.
constexpr std::chrono::milliseconds kPollInterval(5);

struct Child {
  static absl::StatusOr<Child> Start(const LocalCluster& cluster, const Role& role) {
    PS_ASSIGN_OR_RETURN(Pipe report, Pipe::Create());
    fcntl(report.read_end.get(), F_SETFL, O_NONBLOCK);
    Command command{
        cluster.program, role.ToVariables(), {{kLinkDescriptor, report.write_end.get()}}};
    command.environment.insert(cluster.environment.begin(), cluster.environment.end());
    command.environment[kLinkVariable] = "1";
    PS_ASSIGN_OR_RETURN(auto process, Subprocess::Start(command));
    return Child{role, std::move(process), std::move(report.read_end)};
  }

  std::string name() const { return absl::StrCat(role.name(), " (pid ", process->pid(), ")"); }

  const std::string& ReadReport() {
    std::array<char, kLongestReport> text;
    const ssize_t size = read(report.get(), text.data(), text.size());
    return reported.append(text.data(), std::max<ssize_t>(size, 0));
  }

  std::string Complaint(const ExitStatus& exit) {
    return ReadReport().empty() ? absl::StrCat(name(), " ", exit.Describe()) : reported;
  }

  Role role;
  std::unique_ptr<Subprocess> process;
  Descriptor report;
  std::string reported;
  Seconds last_running{0};
};

// Why a run cannot go on as it is.
struct Trouble {
  std::string message;
  Child* lost = nullptr;  // The process that was killed or frozen, if that is why.
};

// Watches the processes of one run of a job.
class Supervisor {
 public:
  explicit Supervisor(const LocalCluster& cluster) : cluster_(cluster) {}

  // Gives the children a moment to remove what they made. Their destructors then kill them.
  ~Supervisor() {
    for (const Child& child : children_) {
      child.process->Signal(SIGTERM);
      child.process->Signal(SIGCONT);
    }
    AwaitAll(Seconds(1), Cancellation());
  }

  absl::Status Start(const Role& role) {
    PS_ASSIGN_OR_RETURN(Child child, Child::Start(cluster_, role));
    children_.push_back(std::move(child));
    return absl::OkStatus();
  }

  absl::Status Restart(Child& child) {
    child.process->Signal(SIGKILL);
    // The new one needs its port and its folder.
    while (!child.process->Poll()) std::this_thread::sleep_for(kPollInterval);
    PS_ASSIGN_OR_RETURN(child, Child::Start(cluster_, child.role));
    child.last_running = time_.now();
    return absl::OkStatus();
  }

  // Gives nothing once trainer 0 has succeeded. All that matters is done by then.
  std::optional<Trouble> Watch(const Cancellation& cancellation) {
    for (; cancellation.status().ok(); std::this_thread::sleep_for(kPollInterval)) {
      time_.Tick();
      std::optional<Trouble> trouble = FindTrouble();
      if (children_[cluster_.server_count].ReadReport() == LauncherLink::kSuccess)
        return std::nullopt;
      if (trouble) return trouble;
    }
    return Trouble{std::string(cancellation.status().message())};
  }

  void AwaitAll(Seconds patience, const Cancellation& cancellation) {
    const auto has_ended = [](const Child& child) { return child.process->Poll().has_value(); };
    const Seconds deadline = clock_.Now() + patience;
    while (!std::ranges::all_of(children_, has_ended) && clock_.Now() < deadline &&
           cancellation.status().ok()) {
      std::this_thread::sleep_for(kPollInterval);
    }
  }

 private:
  std::optional<Trouble> FindTrouble() {
    std::optional<Trouble> failure;
    for (Child& child : children_) {
      const std::optional<ExitStatus> exit = child.process->Poll();
      if (!exit || exit->ok()) continue;
      if (exit->signal != 0 && !failure) return Trouble{child.Complaint(*exit), &child};
      if (!failure) failure = {child.Complaint(*exit)};
    }
    for (Child& child : children_) {
      if (!child.process->IsStopped()) child.last_running = time_.now();
      // The others may be the first to give up on it.
      if (time_.now() - child.last_running >=
          (failure ? cluster_.patience / 2 : cluster_.patience)) {
        return Trouble{absl::StrCat(child.name(), " has been frozen for ",
                                    FormatSeconds(cluster_.patience), " (PARASHARD_PEER_TIMEOUT)"),
                       &child};
      }
    }
    return failure;
  }

  const LocalCluster& cluster_;
  const SteadyClock clock_;
  AwakeTime time_{clock_, Seconds(0.5)};
  std::vector<Child> children_;  // The servers, and then the trainers.
};

// Gives whether the job has ended, and need not be run again.
absl::StatusOr<bool> RunOnce(const LocalCluster& cluster, Role role, uint32_t& restarts,
                             const Cancellation& cancellation) {
  Supervisor supervisor(cluster);
  role.job_id = absl::StrCat("local-", absl::Hex(UniqueId()));
  for (uint32_t i = 0; i < cluster.server_count + cluster.trainer_count; ++i) {
    role.is_server = i < cluster.server_count;
    role.rank = role.is_server ? i : i - cluster.server_count;
    PS_RETURN_IF_ERROR(supervisor.Start(role));
  }
  const uint32_t restarts_before = restarts;
  while (const std::optional<Trouble> trouble = supervisor.Watch(cancellation)) {
    if (trouble->lost == nullptr || cluster.max_restarts == 0)
      return absl::AbortedError(trouble->message);
    if (restarts == cluster.max_restarts) {
      return absl::AbortedError(absl::StrCat(trouble->message, ", and the job has had its ",
                                             Counted(restarts, "restart"),
                                             " (train.max_restarts)"));
    }
    const bool alone = cluster.servers_recover && trouble->lost->role.is_server;
    cluster.log(absl::StrCat(trouble->message, "; restarting ", alone ? "it" : "the job", " (",
                             ++restarts, " of ", cluster.max_restarts, ")"));
    if (!alone) return false;
    PS_RETURN_IF_ERROR(supervisor.Restart(*trouble->lost));
  }
  // A server that was restarted at the very end would wait for a job that is over.
  supervisor.AwaitAll(restarts > restarts_before ? Seconds(1) : cluster.patience, cancellation);
  return true;
}

}  // namespace

absl::Status LocalCluster::Run(const Cancellation& cancellation) const {
  Role role{.trainer_count = trainer_count};
  std::vector<ReservedPort> ports(server_count);
  for (ReservedPort& port : ports) {
    PS_ASSIGN_OR_RETURN(port, ReservedPort::Take());
    role.servers.push_back({"127.0.0.1", port.port});
  }
  LocalCluster again = *this;
  again.program.insert(again.program.end(), restart_arguments.begin(), restart_arguments.end());
  uint32_t restarts = 0;
  for (const LocalCluster* run = this;; run = &again) {
    PS_ASSIGN_OR_RETURN(const bool has_ended, RunOnce(*run, role, restarts, cancellation));
    if (has_ended) return absl::OkStatus();
  }
}

LauncherLink LauncherLink::Adopt() {
  LauncherLink link;
  if (std::getenv(kLinkVariable) != nullptr && fcntl(kLinkDescriptor, F_SETFD, FD_CLOEXEC) == 0) {
    link.fd_ = kLinkDescriptor;
    // The launcher's children are not in the terminal's foreground, but share its output.
    std::signal(SIGTTOU, SIG_IGN);
  }
  unsetenv(kLinkVariable);
  return link;
}

bool LauncherLink::ReportFailure(std::string_view message) const {
  return exists() && WriteAll(fd_, message.substr(0, kLongestReport), "the report").ok();
}

}  // namespace parashard
