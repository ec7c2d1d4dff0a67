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

enum class Exit { kSuccess = 0, kFailure = 1, kWrongCall = 2 };

// What a command has of its process. Create one, before any thread.
class Process {
 public:
  Process();
  ~Process();

  // Tells the user of `error`, and gives `exit`.
  Exit Fail(const absl::Status& error, Exit exit = Exit::kFailure);
  // Succeeds or fails, as `outcome` says.
  Exit Conclude(const absl::Status& outcome) {
    return outcome.ok() ? Exit::kSuccess : Fail(outcome);
  }

  // To standard output. Control characters other than line ends and tabs are escaped.
  static absl::Status Print(std::string_view text);

  // Starts the network as the environment says. Only once.
  absl::StatusOr<Runtime> StartRuntime(const Variables& variables = ProcessVariable);

  Console& console() { return console_; }
  // SIGINT, SIGTERM and SIGHUP cancel this. If the process has not ended five seconds later, or
  // thirty if it drains, it is made to.
  Cancellation& cancellation() { return cancellation_; }
  // Lets work put off SIGTERM's cancellation, for up to the grace period.
  Termination& termination() { return termination_; }
  const LauncherLink& launcher() const { return launcher_; }
  bool has_launcher() const { return launcher_.exists(); }

 private:
  // The signal thread's work.
  void AwaitSignals(const std::stop_token& stop);
  // Gives the signal that the process is to stop by, once that is put off no longer.
  int AwaitGrace(const std::stop_token& stop);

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
