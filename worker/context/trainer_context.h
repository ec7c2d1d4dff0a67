#pragma once

#include <memory>

#include "common/os/termination.h"
#include "communicator/client/table_client.h"
#include "communicator/collective/world.h"
#include "coordinator/membership.h"
#include "worker/config/job_config.h"
#include "worker/config/job_files.h"
#include "worker/context/handover.h"
#include "worker/report/record.h"
#include "worker/report/time_breakdown.h"

namespace parashard {

// What every part of a trainer needs: the job's settings, and the connections to the servers and to
// the other trainers. Use it only from the trainer's own thread.
//
// Under worker/, a "collective" call is one that all trainers must make, in the same order.
struct TrainerContext {
  const Role& role() const { return membership.role(); }
  bool is_trainer_0() const { return role().rank == 0; }

  // Returns the trainers' direct connections, or null for a single trainer. The first call is
  // collective.
  absl::StatusOr<World*> Collectives();

  // Collective. Adds the mean trainer's time breakdown since the last call to `record`.
  absl::Status AddTimes(MetricsRecord& record);

  const Runtime& runtime;
  const JobConfig& job;
  const JobFiles& files;
  Membership& membership;
  TableClient& client;
  Cancellation& cancellation;
  Termination& termination;
  // Destroying it makes the other trainers fail, so it must live until any failure has been
  // reported.
  std::shared_ptr<World>& world;
  // For the next generation of an elastic job, and from those before.
  Handover& handover;
  const Takeover& takeover;
  // Whether the job goes on with any number of trainers.
  const bool is_resizable;

  const int threads = job.thread_count();
  const Interrupt interrupt = [&reason = cancellation] { return reason.status(); };
  TimeBreakdown times{runtime.clock};
};

}  // namespace parashard
