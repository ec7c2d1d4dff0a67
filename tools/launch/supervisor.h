#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/os/subprocess.h"
#include "tools/launch/layout.h"
#include "tools/launch/process_log.h"

namespace parashard {

// The processes of one run of a job on this node. None outlives this object, or this process.
class Supervisor {
 public:
  struct Trouble {
    size_t child;
    std::string message;
    bool is_lost;  // It was killed or frozen, and did not fail by itself.
  };

  // `log_dir` is as in LaunchSettings. A process may be frozen for as long as `patience`.
  Supervisor(std::vector<std::string> program, std::string log_dir, Seconds patience)
      : program_(std::move(program)), log_dir_(std::move(log_dir)), patience_(patience) {}

  // Gives the processes a moment to remove what they made, and then kills them.
  ~Supervisor();

  absl::Status Start(const Place& place);
  absl::Status Restart(size_t child);

  // Call many times a second. It also copies the first trainer's log to standard output.
  std::optional<Trouble> Poll();

  // Once the job has failed elsewhere: a process here that was killed or is frozen, if any.
  std::optional<Trouble> FindLost();

  // Starts that moment.
  void AskToStop();

  // Sends SIGTERM to the servers or else to the trainers, and sets them no time.
  void Terminate(bool servers);

  // The destructor then copies only what a slow reader of standard output has room for.
  void StopWaitingForReader() { waits_for_reader_ = false; }

  // Whether the trainers here have all exited, or one has reported the job's success.
  bool has_succeeded();
  bool has_ended();
  // Likewise, of the servers or else of the trainers.
  bool has_ended(bool servers);

  const Place& place(size_t child) const { return children_[child].place; }
  std::string LogTail(size_t child) const;

 private:
  struct Child {
    std::string name() const { return absl::StrCat(place.name, " (pid ", process->pid(), ")"); }
    const std::string& ReadReport();
    std::string DescribeExit(const ExitStatus& exit) const;

    Place place;
    std::unique_ptr<Subprocess> process;
    std::optional<ProcessLog> log;
    Descriptor report;
    std::string reported;
    Seconds last_running{0};
    uint64_t kills_before = 0;  // By the kernel, for lack of memory.
  };

  absl::StatusOr<Child> Spawn(const Place& place) const;
  std::optional<Trouble> FindCause(size_t failed);
  std::optional<Trouble> FindFrozen(Seconds at_least);
  void Echo(bool waits_for_reader);

  const std::vector<std::string> program_;
  const std::string log_dir_;
  const Seconds patience_;
  const SteadyClock clock_;
  AwakeTime time_{clock_, Seconds(0.5)};
  std::optional<Seconds> kill_at_;
  bool waits_for_reader_ = true;
  std::vector<Child> children_;
};

// Between two looks at the processes.
void Pause();

}  // namespace parashard
