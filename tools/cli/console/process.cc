#include "tools/cli/console/process.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "common/os/allocator.h"
#include "common/os/descriptor.h"
#include "common/os/out_of_memory.h"
#include "common/os/signals.h"
#include "common/printable.h"
#include "common/text.h"

namespace parashard {
namespace {

// Memory can run out on any thread. The job's other processes then name this one.
[[noreturn]] void Terminate() {
  if (ReportIfOutOfMemory()) _exit(static_cast<int>(Exit::kFailure));
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "parashard: %s\n", Printable(error.what()).c_str());
  }
  std::abort();
}

}  // namespace

sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // nohup asks us to ignore this one.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

Process::Process(const PythonHost* python)
    : python_(python), launcher_(LauncherLink::Adopt()), stop_signals_(BlockStopSignals()) {
  TuneAllocator();
  RaiseDescriptorLimit();
  std::set_terminate(Terminate);
  std::signal(SIGPIPE, SIG_IGN);  // A log that no one reads any more must not end a job.
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead, and its error names the file.
  std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, children's statuses would be lost.
  signal_thread_ = std::jthread([this](const std::stop_token& stop) { AwaitSignals(stop); });
}

void Process::AwaitSignals(const std::stop_token& stop) {
  int signal = 0;
  if (sigwait(&stop_signals_, &signal) != 0 || stop.stop_requested()) return;
  if (signal == SIGTERM) signal = AwaitGrace(stop);
  if (stop.stop_requested()) return;
  cancellation_.Cancel(StoppedBy(signal));
  // A write to a stalled reader would otherwise keep the process for ever.
  const timespec timeout{.tv_sec = 5};
  int extensions = 5;
  const auto drains = [&] {
    return metrics_ != nullptr && metrics_.load()->health() > Health::kReady;
  };
  do {
    signal = sigtimedwait(&stop_signals_, nullptr, &timeout);
  } while (!stop.stop_requested() &&
           (signal == SIGTERM || signal == SIGHUP || (signal < 0 && drains() && extensions-- > 0)));
  if (!stop.stop_requested()) _exit(static_cast<int>(Exit::kFailure));
}

// A launcher and its scheduler may each send SIGTERM, so only SIGINT cuts the period short.
int Process::AwaitGrace(const std::stop_token& stop) {
  termination_.Request();
  const Seconds grace = Timeouts::FromVariables(ProcessVariable).value_or(Timeouts()).grace;
  const SteadyClock clock;
  const timespec poll_interval{.tv_nsec = 20'000'000};
  for (const Seconds end = clock.Now() + grace; clock.Now() < end;) {
    if (stop.stop_requested() || !cancellation_.status().ok()) return SIGTERM;
    if (sigtimedwait(&stop_signals_, nullptr, &poll_interval) == SIGINT) return SIGINT;
  }
  console_.Log(absl::StrCat("the grace period of ", FormatSeconds(grace),
                            " is over (PARASHARD_GRACE_PERIOD)"));
  return SIGTERM;
}

Process::~Process() {
  console_.Flush();
  signal_thread_.request_stop();
  // NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it is blocked, and only ends the wait.
  pthread_kill(signal_thread_.native_handle(), SIGTERM);
}

Exit Process::Fail(const absl::Status& error, Exit exit) {
  console_.Flush();
  if (!launcher_.ReportFailure(error.message()))
    console_.Log(absl::StrCat("parashard: ", error.message()));
  return exit;
}

absl::Status Process::Print(std::string_view text) {
  return WriteAll(STDOUT_FILENO, Printable(text, kLinesAndTabs), "to standard output");
}

absl::StatusOr<Runtime> Process::StartRuntime(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(
      host_, Host::Start([this](std::string_view line) { console_.Log(line); }, variables));
  metrics_ = host_->runtime().metrics.get();
  return host_->runtime();
}

}  // namespace parashard
