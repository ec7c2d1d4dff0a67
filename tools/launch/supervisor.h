#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/os/subprocess.h"
#include "tools/launch/failure_order.h"
#include "tools/launch/layout.h"
#include "tools/launch/process_log.h"

namespace parashard {

// A process supervisor for one run of a job on this node. It starts the processes and detects those
// that fail, are killed or freeze. No process outlives this object, or this process. Not
// thread-safe.
class Supervisor {
 public:
  struct Failure {
    size_t child;
    std::string message;
    bool is_lost;           // It was killed or frozen, and did not fail by itself.
    bool has_left = false;  // It was told to stop, and its job goes on.
  };

  // `mode` and `log_dir` are as in LaunchSettings. A process may be frozen for up to
  // `peer_timeout`.
  Supervisor(std::vector<std::string> program, LaunchMode mode, std::string log_dir,
             Seconds peer_timeout)
      : program_(std::move(program)),
        mode_(mode),
        log_dir_(std::move(log_dir)),
        peer_timeout_(peer_timeout) {}

  // Calls AskToStop, and kills the processes that are left after its grace period.
  ~Supervisor();

  absl::Status Start(const ProcessSpec& spec);
  absl::Status Restart(size_t child);
  // Kills the process, and forgets it. Later children move down by one.
  void Remove(size_t child) { children_.erase(children_.begin() + static_cast<ptrdiff_t>(child)); }
  size_t CountTrainers() const;

  // Call many times a second. It also copies the first trainer's log to standard output.
  std::optional<Failure> Poll();

  // Once the job has failed elsewhere: a process here that was killed or is frozen, if any.
  std::optional<Failure> FindLost();

  // Signals the processes to stop, and starts the grace period in which they can clean up.
  void AskToStop();

  // Sends SIGTERM to the servers or else to the trainers, with no time limit.
  void Terminate(bool servers);

  // The destructor then copies only what a slow reader of standard output can take at once.
  void StopWaitingForReader() { waits_for_reader_ = false; }

  // Whether the trainers here have all exited, or one has reported the job's success.
  bool has_succeeded();
  bool has_ended();
  // Likewise, of the servers or else of the trainers.
  bool has_ended(bool servers);

  const ProcessSpec& spec(size_t child) const { return children_[child].spec; }
  std::string LogTail(size_t child) const;

 private:
  struct Child {
    std::string name() const { return absl::StrCat(spec.name, " (pid ", process->pid(), ")"); }
    const std::string& ReadReport();
    std::string DescribeExit(const ExitStatus& exit) const;

    ProcessSpec spec;
    std::unique_ptr<Subprocess> process;
    std::optional<ProcessLog> log;
    Descriptor report;
    std::string reported;
    Seconds last_running{0};
    uint64_t kills_before = 0;  // By the kernel, for lack of memory.
  };

  absl::StatusOr<Child> Spawn(const ProcessSpec& spec) const;
  std::optional<Failure> FindCause(size_t failed);
  std::optional<Failure> FindFrozen(Seconds at_least);
  void Echo(bool waits_for_reader);

  const std::vector<std::string> program_;
  const LaunchMode mode_;
  const std::string log_dir_;
  const FailureOrder failure_order_{log_dir_};
  const Seconds peer_timeout_;
  const SteadyClock clock_;
  AwakeTime time_{clock_, Seconds(0.5)};
  std::optional<Seconds> kill_at_;
  bool waits_for_reader_ = true;
  std::vector<Child> children_;
};

// Sleeps between two polls of the processes.
void Pause();

}  // namespace parashard
