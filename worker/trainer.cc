#include "worker/trainer.h"

#include "worker/online/online.h"
#include "worker/train/epochs.h"

namespace parashard {

absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role,
                                       const JobConfig& job, bool resume,
                                       Cancellation& cancellation, Termination& termination,
                                       const ProgressView& view) {
  PS_ASSIGN_OR_RETURN(const ServerSource servers, ServerSource::Of(role, runtime.log));
  Membership membership(runtime, role, cancellation, servers.coordinator);
  absl::StatusOr<TrainResult> result;
  std::shared_ptr<World> world;
  {
    TableClient client(runtime, servers, cancellation);
    TrainerContext context{runtime, job, membership, client, cancellation, termination, world};
    JobModel model(context);
    if (const absl::Status joined = membership.Join(); !joined.ok()) {
      result = joined;
    } else {
      result = job.online ? TrainOnline(context, model, resume)
                          : TrainEpochs(context, model, resume, view);
    }
    // A cancelled client closes without telling the servers, so the other processes learn the cause
    // of the failure and not a consequence of it.
    if (!result.ok()) cancellation.Cancel(result.status());
  }
  PS_RETURN_IF_ERROR(membership.Leave(result.ok() ? absl::OkStatus() : cancellation.status()));
  return result;
}

}  // namespace parashard
