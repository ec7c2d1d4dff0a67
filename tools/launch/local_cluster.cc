#include "tools/launch/local_cluster.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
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

namespace parashard {
namespace {

constexpr char kLinkVariable[] = "_PARASHARD_LAUNCHER";
constexpr int kLinkDescriptor = 3;
constexpr size_t kLongestReport = 16 << 10;  // Well within a pipe's room, so a report never blocks.
constexpr std::chrono::milliseconds kPollInterval(5);

// Holds a loopback port, so that no one else is given it. A server can still bind it, as both
// set SO_REUSEADDR and this socket does not listen.
struct ReservedPort {
  static absl::StatusOr<ReservedPort> Take() {
    Descriptor fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        bind(fd.get(), generic, size) != 0 || getsockname(fd.get(), generic, &size) != 0) {
      return SystemError("cannot reserve a port on 127.0.0.1");
    }
    return ReservedPort{std::move(fd), ntohs(address.sin_port)};
  }

  Descriptor fd;
  uint16_t port;
};

struct Child {
  std::string name() const { return absl::StrCat(role_name, " (pid ", process->pid(), ")"); }

  absl::Status Failure(const ExitStatus& exit) const {
    std::array<char, kLongestReport> text;
    const ssize_t size = read(report.get(), text.data(), text.size());
    if (size > 0) return absl::AbortedError(std::string_view(text.data(), size));
    return absl::AbortedError(absl::StrCat(name(), " ", exit.Describe()));
  }

  std::string role_name;
  std::unique_ptr<Subprocess> process;
  Descriptor report;
};

absl::StatusOr<Child> StartChild(const LocalCluster& cluster, const Role& role) {
  PS_ASSIGN_OR_RETURN(Pipe report, Pipe::Create());
  fcntl(report.read_end.get(), F_SETFL, O_NONBLOCK);
  Command command{cluster.program, role.ToVariables(), {{kLinkDescriptor, report.write_end.get()}}};
  command.environment.insert(cluster.environment.begin(), cluster.environment.end());
  command.environment[kLinkVariable] = "1";
  PS_ASSIGN_OR_RETURN(auto process, Subprocess::Start(command));
  return Child{role.name(), std::move(process), std::move(report.read_end)};
}

absl::Status Supervise(const std::vector<Child>& children, Seconds patience,
                       const Cancellation& cancellation) {
  const SteadyClock clock;
  AwakeTime since_first_exit(clock, Seconds(0.5));
  for (;; std::this_thread::sleep_for(kPollInterval)) {
    PS_RETURN_IF_ERROR(cancellation.status());
    std::vector<const Child*> running;
    for (const Child& child : children) {
      const std::optional<ExitStatus> exit = child.process->Poll();
      if (exit && !exit->ok()) return child.Failure(*exit);
      if (!exit) running.push_back(&child);
    }
    if (running.empty()) return absl::OkStatus();
    if (running.size() < children.size()) since_first_exit.Tick();
    if (since_first_exit.now() > patience) {
      return absl::AbortedError(absl::StrCat(running[0]->name(), " has not ended ",
                                             FormatSeconds(patience), " after the job did"));
    }
  }
}

// Gives the children a moment to remove what they made. Their destructors then kill them.
void AskToStop(const std::vector<Child>& children) {
  constexpr std::chrono::seconds kGrace(1);
  for (const Child& child : children) {
    child.process->Signal(SIGTERM);
    child.process->Signal(SIGCONT);
  }
  const auto deadline = std::chrono::steady_clock::now() + kGrace;
  const auto has_ended = [](const Child& child) { return child.process->Poll().has_value(); };
  while (!std::ranges::all_of(children, has_ended) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kPollInterval);
  }
}

}  // namespace

absl::Status LocalCluster::Run(const Cancellation& cancellation) const {
  Role role{.trainer_count = trainer_count,
            .job_id = absl::StrCat("local-", absl::Hex(UniqueId()))};
  std::vector<ReservedPort> ports(server_count);
  for (ReservedPort& port : ports) {
    PS_ASSIGN_OR_RETURN(port, ReservedPort::Take());
    role.servers.push_back({"127.0.0.1", port.port});
  }
  std::vector<Child> children(server_count + trainer_count);
  for (uint32_t i = 0; i < children.size(); ++i) {
    role.is_server = i < server_count;
    role.rank = role.is_server ? i : i - server_count;
    PS_ASSIGN_OR_RETURN(children[i], StartChild(*this, role));
  }
  absl::Status outcome = Supervise(children, patience, cancellation);
  AskToStop(children);
  return outcome;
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
