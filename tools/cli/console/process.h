#pragma once

#include <atomic>
#include <csignal>
#include <memory>
#include <string_view>
#include <thread>

#include "common/concurrency/cancellation.h"
#include "common/os/termination.h"
#include "communicator/transport/host.h"
#include "tools/cli/console/console.h"
#include "tools/launch/launcher_link.h"

namespace parashard {

struct PythonHost;

enum class Exit { kSuccess = 0, kFailure = 1, kUsageError = 2 };

// Blocks the signals that stop a command, so that only its signal thread gets them. Returns them.
sigset_t BlockStopSignals();

// The process-wide state of a command: signal handling, the console, and the network. Create only
// one, before any thread starts.
class Process {
 public:
  explicit Process(const PythonHost* python = nullptr);
  ~Process();

  // Reports `error` to the user or the launcher, and returns `exit`.
  Exit Fail(const absl::Status& error, Exit exit = Exit::kFailure);
  // Returns kSuccess for OK, and otherwise calls Fail.
  Exit Finish(const absl::Status& status) { return status.ok() ? Exit::kSuccess : Fail(status); }

  // To standard output. Control characters other than line ends and tabs are escaped.
  static absl::Status Print(std::string_view text);

  // Starts the network as the environment says. Only once.
  absl::StatusOr<Runtime> StartRuntime(const Variables& variables = ProcessVariable);

  // Null unless Python hosts this process.
  const PythonHost* python() const { return python_; }
  Console& console() { return console_; }
  // SIGINT, SIGTERM and SIGHUP cancel this. A process that has not ended five seconds later, or
  // thirty if it is draining, is forced to exit.
  Cancellation& cancellation() { return cancellation_; }
  // Lets work defer SIGTERM's cancellation, for up to the grace period.
  Termination& termination() { return termination_; }
  const LauncherLink& launcher() const { return launcher_; }
  bool has_launcher() const { return launcher_.exists(); }

 private:
  // The signal thread's work.
  void AwaitSignals(const std::stop_token& stop);
  // Waits out the grace period after SIGTERM. Returns the signal that stops the process.
  int AwaitGrace(const std::stop_token& stop);

  const PythonHost* const python_;
  const LauncherLink launcher_;
  const sigset_t stop_signals_;  // Blocked before any thread starts, so that all inherit that.
  Console console_;
  Cancellation cancellation_;
  Termination termination_{cancellation_};
  std::unique_ptr<Host> host_;
  std::atomic<const Metrics*> metrics_{nullptr};  // The host's, for the signal thread.
  std::jthread signal_thread_;
};

}  // namespace parashard
