#include "common/os/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace parashard {
namespace {

std::vector<std::string> MergedEnvironment(const std::map<std::string, std::string>& overrides) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!overrides.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : overrides) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Starts `command` in the process group `group`, or in a new one if that is 0.
absl::StatusOr<pid_t> Spawn(const Command& command, pid_t group) {
  // Sources are first moved clear of the targets, so that no copy overwrites another's source.
  constexpr int kAboveTargets = 10;
  std::map<int, Descriptor> sources;
  for (const auto& [target, source] : command.descriptors) {
    sources[target] = Descriptor(fcntl(source, F_DUPFD_CLOEXEC, kAboveTargets));
    if (!sources[target].is_open()) return SystemError("cannot copy a descriptor");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [target, source] : sources) {
    posix_spawn_file_actions_adddup2(&actions, source.get(), target);
  }

  // The child must not inherit the signals that this process blocks or ignores.
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  const std::vector<std::string> environment = MergedEnvironment(command.environment);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.arguments[0].c_str(), &actions, &attributes,
                   NullTerminated(command.arguments).data(), NullTerminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start " + command.arguments[0]);
  return pid;
}

void Reap(pid_t pid) {
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

std::string ExitStatus::Describe() const {
  if (signal == 0) return absl::StrCat("exited with status ", code);
  return absl::StrCat("was killed by signal ", signal, " (", strsignal(signal), ")");
}

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(const Command& command) {
  PS_ASSIGN_OR_RETURN(Pipe lifeline, Pipe::Create());
  std::unique_ptr<Subprocess> process(new Subprocess);
  const Command guard{
      .arguments = {"/bin/sh", "-c",
                    "trap '' HUP INT TERM; exec >&- 2>&-; "
                    "read child && { read _; kill -s KILL -- -$child $child; }; kill -s KILL 0"},
      .descriptors = {{STDIN_FILENO, lifeline.read_end.get()}}};
  PS_ASSIGN_OR_RETURN(process->guard_, Spawn(guard, 0));
  process->lifeline_ = std::move(lifeline.write_end);
  PS_ASSIGN_OR_RETURN(process->child_, Spawn(command, process->guard_));
  // It may leave the group for one of its own, as `timeout` does.
  PS_RETURN_IF_ERROR(
      WriteAll(process->lifeline_.get(), absl::StrCat(process->child_, "\n"), "to its guard"));
  return process;
}

Subprocess::~Subprocess() {
  if (guard_ == 0) return;
  // Neither is reaped yet, so their ids cannot have been reused.
  kill(-guard_, SIGKILL);
  if (child_ != 0 && !is_reaped_) {
    kill(-child_, SIGKILL);
    kill(child_, SIGKILL);
    Reap(child_);
  }
  Reap(guard_);
}

std::optional<ExitStatus> Subprocess::Poll() {
  if (exit_) return exit_;
  siginfo_t info{};
  const int waited = waitid(P_PID, child_, &info, WEXITED | WNOHANG | WNOWAIT);
  if (waited == 0 && info.si_pid == child_) {
    exit_ = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                       : ExitStatus{.signal = info.si_status};
  } else if (waited < 0 && errno == ECHILD) {
    is_reaped_ = true;
    // Someone else reaped it. With its status lost, it cannot count as a success.
    exit_ = ExitStatus{.code = -1};
  }
  return exit_;
}

bool Subprocess::IsStopped() const {
  siginfo_t info{};
  return !exit_ && waitid(P_PID, child_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid != 0;
}

void Subprocess::Signal(int signal) {
  if (!Poll()) kill(child_, signal);
}

}  // namespace parashard
