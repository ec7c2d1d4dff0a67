#include "worker/context/trainer_context.h"

#include "communicator/cluster/own_host.h"
#include "communicator/transport/reserved_port.h"

namespace parashard {

// A job's environment variables need not give the trainers' addresses, so trainer 0 picks one.
absl::StatusOr<World*> TrainerContext::Collectives() {
  if (world != nullptr || role().trainer_count == 1) return world.get();
  ReservedPort port{};
  if (is_trainer_0()) {
    PS_ASSIGN_OR_RETURN(const std::string host, OwnHostFacing(role().first_host()));
    PS_ASSIGN_OR_RETURN(port, ReservedPort::Take(host));
  }
  const Endpoint own{port.host, port.port};
  PS_ASSIGN_OR_RETURN(const auto addresses, membership.Gather("find each other", own.ToString()));
  PeerSettings settings{.rank = role().rank, .size = role().trainer_count, .job_id = role().job_id};
  PS_ASSIGN_OR_RETURN(settings.master, Endpoint::Parse(addresses[0]));
  PS_ASSIGN_OR_RETURN(world, World::Join(runtime, settings, interrupt));
  return world.get();
}

absl::Status TrainerContext::AddTimes(MetricsRecord& record) {
  PS_ASSIGN_OR_RETURN(const std::vector<double> sums,
                      membership.Sum("add up their times", times.Take()));
  for (size_t i = 0; i < sums.size(); ++i) {
    record.Set(absl::StrCat(kActivityNames[i], "_seconds"), sums[i] / role().trainer_count);
  }
  return absl::OkStatus();
}

}  // namespace parashard
