#include "worker/trainer.h"

#include <csignal>

#include "common/os/signals.h"
#include "worker/context/agreement.h"
#include "worker/online/online.h"
#include "worker/train/epochs.h"

namespace parashard {
namespace {

using proto::Elasticity;

// One trainer's process, through all generations of its job.
class Generations {
 public:
  Generations(const Runtime& runtime, const Role& role, const JobConfig& job,
              const TrainerOptions& options, ServerSource servers)
      : runtime_(runtime),
        role_(role),
        job_(job),
        options_(options),
        servers_(std::move(servers)) {}

  absl::StatusOr<std::optional<TrainResult>> Run() {
    if (files_.ok()) elastic_ = {ChooseElasticity(), HashSettings(job_, *files_)};
    while (true) {
      absl::StatusOr<std::optional<TrainResult>> result = RunOne();
      if (IsJobDone(result.status())) {
        runtime_.log(result.status().message());
        return std::nullopt;
      }
      if (!IsRegrouping(result.status())) return result;
      elastic_.min_size = handover_.min_trainers();
    }
  }

 private:
  Elasticity ChooseElasticity() const {
    if (job_.gpu || !files_->can_be_read_again()) return Elasticity::None;
    if (job_.is_resizable()) return Elasticity::Resize;
    // A launcher starts all processes again.
    return options_.has_launcher || job_.max_restarts == 0 ? Elasticity::None : Elasticity::Replace;
  }

  absl::StatusOr<std::optional<TrainResult>> RunOne() {
    Cancellation cancellation;
    const Cancellation::Subscription on_cancel(
        options_.cancellation, [&](const absl::Status& why) { cancellation.Cancel(why); });
    Membership membership(runtime_, role_, cancellation, servers_.coordinator, elastic_);
    if (const absl::Status joined = membership.Join(); !joined.ok()) {
      // The job is not harmed by a trainer that it refuses, or that stops while it waits.
      if (job_.is_resizable() &&
          (absl::IsFailedPrecondition(joined) || IsStoppedBy(joined, SIGTERM)))
        options_.on_left();
      return IsJobDone(joined) ? joined : membership.Leave(joined);
    }
    elastic_ = membership.elastic();
    std::shared_ptr<World> world;
    const absl::StatusOr<TrainResult> result = Train(membership, cancellation, world);
    if (!result.ok()) return LeaveAfter(cancellation.status(), membership);
    PS_RETURN_IF_ERROR(membership.Leave(absl::OkStatus()));
    return membership.role().rank == 0 ? std::optional(*result) : std::nullopt;
  }

  absl::StatusOr<TrainResult> Train(Membership& membership, Cancellation& cancellation,
                                    std::shared_ptr<World>& world) {
    const absl::StatusOr<Takeover> takeover =
        files_.ok() ? PoolHandovers(membership, job_, handover_) : files_.status();
    if (!cancellation.Check(takeover.status())) return takeover.status();
    TableClient client(runtime_, servers_, cancellation);
    TrainerContext context{runtime_,
                           job_,
                           *files_,
                           membership,
                           client,
                           cancellation,
                           options_.termination,
                           world,
                           handover_,
                           *takeover,
                           elastic_.elasticity == Elasticity::Resize};
    JobModel model(context);
    const bool resume = options_.resume || membership.has_begun();
    absl::StatusOr<TrainResult> result = job_.online
                                             ? TrainOnline(context, model, resume)
                                             : TrainEpochs(context, model, resume, options_.view);
    // A cancelled client closes without telling the servers, so the other processes learn the cause
    // of the failure and not a consequence of it.
    cancellation.Check(result.status());
    return result;
  }

  // Returns Regrouping if this trainer is to join the next generation.
  absl::Status LeaveAfter(const absl::Status& failure, Membership& membership) const {
    if (elastic_.elasticity == Elasticity::None) return membership.Leave(failure);
    const bool is_resizable = elastic_.elasticity == Elasticity::Resize;
    const absl::Status stop = options_.cancellation.status();
    const bool is_stop = IsStoppedBy(failure, SIGTERM);
    if (stop.ok()) {
      // All trainers pause when one gets SIGTERM.
      return is_stop && is_resizable ? Regrouping() : membership.LeaveOrRegroup(failure);
    }
    const absl::Status& reason = IsRegrouping(failure) ? stop : failure;
    if (!IsStoppedBy(reason, SIGTERM)) return membership.Leave(reason);
    bool job_goes_on = false;
    absl::Status named = membership.LeavePreempted(reason, job_goes_on);
    if (job_goes_on) options_.on_left();
    return named;
  }

  const Runtime& runtime_;
  const Role& role_;
  const JobConfig& job_;
  const TrainerOptions& options_;
  const ServerSource servers_;
  // Found once, so that files which appear during the job do not change it. An error is reported
  // after joining, where it ends the job for all.
  const absl::StatusOr<JobFiles> files_ = JobFiles::Find(job_);
  ElasticJoin elastic_;
  Handover handover_;
};

}  // namespace

absl::StatusOr<std::optional<TrainResult>> RunTrainer(const Runtime& runtime, const Role& role,
                                                      const JobConfig& job,
                                                      const TrainerOptions& options) {
  PS_ASSIGN_OR_RETURN(ServerSource servers, ServerSource::Of(role, runtime.log));
  return Generations(runtime, role, job, options, std::move(servers)).Run();
}

}  // namespace parashard
