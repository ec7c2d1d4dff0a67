#include "tools/launch/launcher.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/os/environment.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/cluster/role.h"
#include "tools/launch/other_nodes.h"
#include "tools/launch/supervisor.h"

namespace parashard {
namespace {

// All the runs of one job.
class Runs {
 public:
  Runs(const Launcher& launcher, const Cancellation& cancellation, Termination& termination)
      : launcher_(launcher),
        settings_(launcher.settings),
        policy_(settings_.restarts),
        interrupt_([&cancellation] { return cancellation.status(); }),
        termination_(termination),
        nodes_(settings_, launcher.runtime) {}

  absl::Status RunAll() {
    PS_ASSIGN_OR_RETURN(processes_, nodes_.Join(interrupt_));
    for (bool is_first = true;; is_first = false) {
      PS_RETURN_IF_ERROR(nodes_.BeginRun(interrupt_));
      std::vector<std::string> program = settings_.program;
      if (!is_first) std::ranges::copy(policy_.arguments, std::back_inserter(program));
      Supervisor supervisor(std::move(program), settings_.mode, settings_.log_dir,
                            launcher_.peer_timeout);
      const uint32_t restarts_before = restarts_;
      const absl::StatusOr<bool> has_succeeded = RunOnce(supervisor);
      if (has_succeeded.value_or(false)) {
        // A server that was restarted at the very end would wait for a job that is over.
        const bool has_restarted = restarts_ > restarts_before || !survived_loss_.message.empty();
        return AwaitServers(supervisor, has_restarted ? Seconds(1) : launcher_.peer_timeout);
      }
      supervisor.AskToStop();
      if (has_succeeded.ok()) {
        supervisor.StopWaitingForReader();
        continue;
      }
      nodes_.Leave(absl::StrCat("has stopped: ", has_succeeded.status().message()));
      return has_succeeded.status();
    }
  }

 private:
  // The loss of a process that the job went on without. It may still explain a later failure.
  struct SurvivedLoss {
    std::string message;
    Seconds blamed_until = Seconds::min();
  };

  // Gives false if the job is to be run again.
  absl::StatusOr<bool> RunOnce(Supervisor& supervisor) {
    const std::string job_id =
        settings_.job_id.empty() ? absl::StrCat("local-", absl::Hex(UniqueId())) : settings_.job_id;
    std::string coordinator;
    if (launcher_.start_coordinator) {
      PS_ASSIGN_OR_RETURN(coordinator, launcher_.start_coordinator());
    }
    restarted_at_.clear();
    survived_loss_ = {};
    for (ProcessSpec& spec : processes_) {
      spec.environment["PADDLE_JOB_ID"] = job_id;
      if (!coordinator.empty()) spec.environment[kCoordinatorVariable] = coordinator;
      PS_RETURN_IF_ERROR(supervisor.Start(spec));
    }
    const Termination::Delay delay(termination_);
    for (bool has_reported = false;; Pause()) {
      PS_RETURN_IF_ERROR(interrupt_());
      if (termination_.is_requested()) return PassOnTermination(supervisor);
      const bool has_ended = supervisor.has_ended();
      const std::optional<Supervisor::Failure> failure = supervisor.Poll();
      const bool is_done =
          !ServesOtherLaunchers() ? supervisor.has_succeeded() : has_ended && !failure;
      if (is_done && !std::exchange(has_reported, true)) nodes_.ReportSuccess();
      if (const std::optional<absl::Status> run_result = nodes_.run_result()) {
        if (run_result->ok()) return true;
        if (!absl::IsAborted(*run_result)) return *run_result;
        PS_RETURN_IF_ERROR(AgreeToRestart(supervisor, std::string(run_result->message())));
        return false;
      }
      if (!failure) continue;
      ShowLog(supervisor, *failure);
      PS_ASSIGN_OR_RETURN(const bool goes_on, GoOnWithoutTrainer(supervisor, *failure));
      if (goes_on) continue;
      if (failure->is_lost && CanDoWithout(supervisor.spec(failure->child))) {
        launcher_.log(absl::StrCat(failure->message, "; others take over, and it starts again"));
        // It may have been one too many, which shows only when clients have waited in vain.
        NoteSurvivedLoss({failure->message, Seconds::max()});
        PS_RETURN_IF_ERROR(supervisor.Restart(failure->child));
        continue;
      }
      if (failure->is_lost && policy_.servers_recover &&
          supervisor.spec(failure->child).is_server) {
        PS_RETURN_IF_ERROR(CountRestart(failure->message, "it"));
        PS_RETURN_IF_ERROR(supervisor.Restart(failure->child));
        continue;
      }
      nodes_.ReportFailure(failure->message);
      PS_RETURN_IF_ERROR(AgreeToRestart(supervisor, failure->message, failure->is_lost));
      return false;
    }
  }

  // Gives whether the failure is the loss of a trainer that others take over from.
  absl::StatusOr<bool> GoOnWithoutTrainer(Supervisor& supervisor,
                                          const Supervisor::Failure& failure) {
    const ProcessSpec& spec = supervisor.spec(failure.child);
    if (spec.is_server || !policy_.trainers_are_elastic || !(failure.is_lost || failure.has_left))
      return false;
    // One that has only just been started again may know nothing of the job yet.
    const Seconds now = clock_.Now();
    restarted_at_.erase(spec.rank);
    std::erase_if(restarted_at_, [&](const auto& restart) {
      return now - restart.second >= launcher_.peer_timeout;
    });
    if (settings_.node_count == 1 && restarted_at_.size() + 1 >= supervisor.CountTrainers()) {
      // They were lost together, which counts as one restart of the job.
      if (failure.is_lost) restarts_ -= restarted_at_.size();
      return false;
    }
    if (failure.is_lost && restarts_ < policy_.most) {
      PS_RETURN_IF_ERROR(CountRestart(failure.message + "; the others go on", "it"));
      restarted_at_[spec.rank] = now;
      // Other nodes may have lost their trainers at the same time.
      if (settings_.node_count > 1)
        NoteSurvivedLoss({failure.message, now + 2 * launcher_.peer_timeout});
      PS_RETURN_IF_ERROR(supervisor.Restart(failure.child));
    } else {
      launcher_.log(absl::StrCat(failure.message, "; the job goes on without it",
                                 failure.is_lost ? " (" + policy_.setting + ")" : ""));
      supervisor.Remove(failure.child);
    }
    return true;
  }

  void NoteSurvivedLoss(SurvivedLoss loss) {
    if (loss.blamed_until >= survived_loss_.blamed_until) survived_loss_ = std::move(loss);
  }

  bool CanDoWithout(const ProcessSpec& process) const {
    const bool has_coordinator = process.rank == 0 && !launcher_.start_coordinator &&
                                 NamedCoordinator(ProcessVariable).empty();
    return policy_.servers_have_replicas && process.is_server && !has_coordinator;
  }

  // The trainers need the servers to save. Nothing is restarted from here on.
  absl::Status PassOnTermination(Supervisor& supervisor) {
    for (const bool to_servers : {false, true}) {
      supervisor.Terminate(to_servers);
      for (; !supervisor.has_ended(to_servers) && interrupt_().ok(); Pause()) supervisor.Poll();
    }
    return termination_.request().status();
  }

  // Gives the job's failure, unless it is to be run again. The first that a node learns of a lost
  // process may be the error of another, so the nodes compare what they see.
  absl::Status AgreeToRestart(Supervisor& supervisor, const std::string& failure,
                              bool is_loss = false) {
    if (policy_.after_errors) return CountRestart(failure, "the job");
    std::string own_loss = is_loss ? failure : "";
    if (const auto lost = is_loss ? std::nullopt : supervisor.FindLost()) own_loss = lost->message;
    if (own_loss.empty() && clock_.Now() < survived_loss_.blamed_until)
      own_loss = survived_loss_.message;
    PS_ASSIGN_OR_RETURN(const std::string loss, nodes_.FindLoss(own_loss, interrupt_));
    return loss.empty() ? absl::AbortedError(failure) : CountRestart(loss, "the job");
  }

  absl::Status CountRestart(std::string_view cause, std::string_view what) {
    if (policy_.most == 0) return absl::AbortedError(cause);
    if (restarts_ == policy_.most) {
      return absl::AbortedError(absl::StrCat(cause, ", and the job has had its ",
                                             Counted(restarts_, "restart"), " (", policy_.setting,
                                             ")"));
    }
    launcher_.log(
        absl::StrCat(cause, "; restarting ", what, " (", ++restarts_, " of ", policy_.most, ")"));
    return absl::OkStatus();
  }

  // Whether the job has trainers on nodes that have had no rendezvous with this one. Only the
  // servers then know when it is over.
  bool ServesOtherLaunchers() const {
    const auto trainers_here = std::ranges::count(processes_, false, &ProcessSpec::is_server);
    return settings_.node_count == 1 && std::ssize(settings_.trainers.listed) > trainers_here;
  }

  // Gives the servers time to end by themselves.
  absl::Status AwaitServers(Supervisor& supervisor, Seconds timeout) {
    // A local cluster's trainer 0 has already reported the job's success.
    const bool may_yet_fail = settings_.mode == LaunchMode::kUserProgram;
    for (const Seconds deadline = clock_.Now() + timeout;; Pause()) {
      const bool has_ended = supervisor.has_ended();
      if (const auto failure = supervisor.Poll(); failure && may_yet_fail) {
        ShowLog(supervisor, *failure);
        return absl::AbortedError(failure->message);
      }
      if (has_ended || !interrupt_().ok()) return absl::OkStatus();
      if (clock_.Now() < deadline) continue;
      if (may_yet_fail) launcher_.log("the trainers have finished; stopping the servers");
      return absl::OkStatus();
    }
  }

  void ShowLog(const Supervisor& supervisor, const Supervisor::Failure& failure) const {
    if (const std::string tail = supervisor.LogTail(failure.child); !tail.empty())
      launcher_.log(tail);
  }

  const Launcher& launcher_;
  const LaunchSettings& settings_;
  const RestartPolicy& policy_;
  const Interrupt interrupt_;
  Termination& termination_;
  OtherNodes nodes_;
  std::vector<ProcessSpec> processes_;
  const SteadyClock clock_;
  uint32_t restarts_ = 0;
  std::map<uint32_t, Seconds> restarted_at_;  // Of this run's trainers, by rank.
  SurvivedLoss survived_loss_;                // Of this run.
};

}  // namespace

absl::Status Launcher::Run(const Cancellation& cancellation, Termination& termination) const {
  return Runs(*this, cancellation, termination).RunAll();
}

}  // namespace parashard
