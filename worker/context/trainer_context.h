#pragma once

#include <memory>

#include "common/os/termination.h"
#include "communicator/client/table_client.h"
#include "communicator/collective/world.h"
#include "coordinator/membership.h"
#include "worker/config/job_config.h"
#include "worker/report/record.h"
#include "worker/report/time_sheet.h"

namespace parashard {

// One trainer's ties to the rest of its job. For that trainer's own thread.
struct TrainerContext {
  const Role& role() const { return membership.role(); }
  bool is_first() const { return role().rank == 0; }

  // Null for a trainer that is alone. All make their first call together.
  absl::StatusOr<World*> Collectives();

  // All call this together. Adds where the mean trainer's time has gone since the last call.
  absl::Status AddTimes(MetricsRecord& record);

  const Runtime& runtime;
  const JobConfig& job;
  Membership& membership;
  TableClient& client;
  Cancellation& cancellation;
  Termination& termination;
  // The other trainers fail once this has ended, so it must outlast the word of any failure.
  std::shared_ptr<World>& world;

  const int threads = job.thread_count();
  const Interrupt interrupt = [&reason = cancellation] { return reason.status(); };
  TimeSheet times{runtime.clock};
};

}  // namespace parashard
