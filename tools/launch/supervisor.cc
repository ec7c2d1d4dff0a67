#include "tools/launch/supervisor.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "common/os/out_of_memory.h"
#include "common/text.h"
#include "tools/launch/launcher_link.h"

namespace parashard {

void Pause() { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }

const std::string& Supervisor::Child::ReadReport() {
  if (!report.is_open()) return reported;
  std::array<char, LauncherLink::kLongestReport> text;
  const ssize_t size = read(report.get(), text.data(), text.size());
  return reported.append(text.data(), std::max<ssize_t>(size, 0));
}

std::string Supervisor::Child::DescribeExit(const ExitStatus& exit) const {
  std::string text = absl::StrCat(name(), " ", exit.Describe());
  if (exit.signal == SIGKILL && CountOutOfMemoryKills() > kills_before) {
    absl::StrAppend(&text, " after the kernel ran out of memory (",
                    spec.is_server ? kServerMemoryAdvice : kTrainerMemoryAdvice, ")");
  }
  return text;
}

Supervisor::~Supervisor() {
  AskToStop();
  while (!has_ended() && clock_.Now() < *kill_at_) Pause();
  for (Child& child : children_) child.process.reset();
  Echo(waits_for_reader_);
}

void Supervisor::AskToStop() {
  constexpr Seconds kGrace(3);
  if (kill_at_) return;
  kill_at_ = clock_.Now() + kGrace;
  for (const Child& child : children_) {
    // A local cluster's processes would take SIGTERM as a request to save.
    child.process->Signal(mode_ == LaunchMode::kLocalCluster ? SIGINT : SIGTERM);
    child.process->Signal(SIGCONT);
  }
}

void Supervisor::Terminate(bool servers) {
  for (const Child& child : children_) {
    if (child.spec.is_server == servers) child.process->Signal(SIGTERM);
    child.process->Signal(SIGCONT);
  }
}

absl::StatusOr<Supervisor::Child> Supervisor::Spawn(const ProcessSpec& spec) const {
  Child child{.spec = spec, .last_running = time_.now(), .kills_before = CountOutOfMemoryKills()};
  Command command{program_, spec.environment};
  Descriptor inherited;
  if (mode_ == LaunchMode::kLocalCluster) {
    PS_ASSIGN_OR_RETURN(Pipe report, Pipe::Create());
    fcntl(report.read_end.get(), F_SETFL, O_NONBLOCK);
    child.report = std::move(report.read_end);
    inherited = std::move(report.write_end);
    command.descriptors = {{LauncherLink::kDescriptor, inherited.get()}};
    command.environment[LauncherLink::kVariable] = "1";
  } else {
    const std::string name = absl::StrCat(spec.is_server ? "serverlog." : "workerlog.", spec.rank);
    PS_ASSIGN_OR_RETURN(child.log, ProcessLog::Open(log_dir_, name));
    command.environment[FailureOrder::kVariable] = failure_order_.path();
    // It is not in the terminal's foreground, so reading from that would stop it.
    inherited = Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
    command.descriptors = {{STDIN_FILENO, inherited.get()},
                           {STDOUT_FILENO, child.log->fd()},
                           {STDERR_FILENO, child.log->fd()}};
  }
  PS_ASSIGN_OR_RETURN(child.process, Subprocess::Start(command));
  return child;
}

absl::Status Supervisor::Start(const ProcessSpec& spec) {
  PS_ASSIGN_OR_RETURN(Child child, Spawn(spec));
  children_.push_back(std::move(child));
  return absl::OkStatus();
}

absl::Status Supervisor::Restart(size_t child) {
  Subprocess& old = *children_[child].process;
  old.Signal(SIGKILL);
  // The new one needs its port and its folder.
  while (!old.Poll()) Pause();
  PS_ASSIGN_OR_RETURN(children_[child], Spawn(children_[child].spec));
  return absl::OkStatus();
}

size_t Supervisor::CountTrainers() const {
  return std::ranges::count(children_, false, [](const Child& one) { return one.spec.is_server; });
}

void Supervisor::Echo(bool waits_for_reader) {
  const auto trainer =
      std::ranges::find(children_, false, [](Child& one) { return one.spec.is_server; });
  if (trainer != children_.end() && trainer->log) trainer->log->Echo(waits_for_reader);
}

// The trainer whose exception has made the child `failed` fail, if that is another child.
std::optional<Supervisor::Failure> Supervisor::FindCause(size_t failed) {
  constexpr Seconds kTimeToExit(5);
  const std::optional<uint32_t> rank =
      failure_order_.FindCause(spec(failed).is_server, spec(failed).rank);
  for (size_t i = 0; i < children_.size(); ++i) {
    Child& child = children_[i];
    if (child.spec.is_server || child.spec.rank != rank) continue;
    for (const Seconds end = clock_.Now() + kTimeToExit;
         !child.process->Poll() && clock_.Now() < end;)
      Pause();
    const std::optional<ExitStatus> exit = child.process->Poll();
    return Failure{
        i, absl::StrCat(child.name(), " ", exit ? exit->Describe() : "has raised an exception"),
        false};
  }
  return std::nullopt;
}

std::optional<Supervisor::Failure> Supervisor::Poll() {
  time_.Tick();
  Echo(/*waits_for_reader=*/false);
  std::optional<Failure> failure;
  for (size_t i = 0; i < children_.size() && !failure; ++i) {
    Child& child = children_[i];
    const std::optional<ExitStatus> exit = child.process->Poll();
    if (!exit || exit->ok()) continue;
    const bool has_reported = !child.ReadReport().empty();
    if (child.reported.starts_with(LauncherLink::kLeaving))
      return Failure{i, child.reported.substr(LauncherLink::kLeaving.size()), false, true};
    failure = {i, has_reported ? child.reported : child.DescribeExit(*exit), exit->signal != 0};
  }
  if (failure && failure->is_lost) return failure;
  // The others may have failed because they gave up on a frozen one.
  if (auto frozen = FindFrozen(failure ? peer_timeout_ / 2 : peer_timeout_)) return frozen;
  if (auto cause = failure ? FindCause(failure->child) : std::nullopt) return cause;
  return failure;
}

std::optional<Supervisor::Failure> Supervisor::FindLost() {
  for (size_t i = 0; i < children_.size(); ++i) {
    const std::optional<ExitStatus> exit = children_[i].process->Poll();
    if (exit && exit->signal != 0) {
      return Failure{i, children_[i].DescribeExit(*exit), true};
    }
  }
  return FindFrozen(peer_timeout_ / 2);
}

std::optional<Supervisor::Failure> Supervisor::FindFrozen(Seconds at_least) {
  for (size_t i = 0; i < children_.size(); ++i) {
    Child& child = children_[i];
    if (!child.process->IsStopped()) child.last_running = time_.now();
    if (const Seconds frozen = time_.now() - child.last_running; frozen >= at_least) {
      return Failure{i,
                     absl::StrCat(child.name(), " has been frozen for ", FormatSeconds(frozen),
                                  " (PARASHARD_PEER_TIMEOUT)"),
                     true};
    }
  }
  return std::nullopt;
}

bool Supervisor::has_succeeded() {
  return std::ranges::any_of(children_,
                             [](Child& child) {
                               return !child.spec.is_server &&
                                      child.ReadReport() == LauncherLink::kSuccess;
                             }) ||
         std::ranges::all_of(children_, [](const Child& child) {
           return child.spec.is_server ||
                  child.process->Poll().value_or(ExitStatus{.code = 1}).ok();
         });
}

bool Supervisor::has_ended() { return has_ended(/*servers=*/false) && has_ended(/*servers=*/true); }

bool Supervisor::has_ended(bool servers) {
  return std::ranges::all_of(children_, [&](const Child& child) {
    return child.spec.is_server != servers || child.process->Poll().has_value();
  });
}

std::string Supervisor::LogTail(size_t child) const {
  return children_[child].log ? children_[child].log->Tail() : "";
}

}  // namespace parashard
