#include "tools/launch/engine_settings.h"

#include <vector>

namespace parashard {

absl::Status MakeTasksNodes(const Engine& engine, const Variables& variables,
                            LaunchSettings& settings) {
  settings.are_tasks = true;
  settings.node_count = engine.size;
  if (!settings.node_rank) settings.node_rank = engine.rank;
  if (settings.job_id.empty()) settings.job_id = variables("PADDLE_JOB_ID");
  if (settings.job_id.empty()) settings.job_id = engine.job_id;
  if (settings.master) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const std::vector<Endpoint> given,
                      ParseEndpoints("PADDLE_MASTER", variables("PADDLE_MASTER")));
  settings.is_master_derived = given.empty();
  PS_ASSIGN_OR_RETURN(
      settings.master,
      given.empty() ? engine.RendezvousEndpoint(Engine::RendezvousKind::kLaunchers) : given[0]);
  return absl::OkStatus();
}

absl::Status ReadHostShare(const Variables& variables, LaunchSettings& settings) {
  settings.local_rank = EngineLocalRank(variables);
  const std::string metrics = variables(kMetricsVariable);
  if (metrics.empty()) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const Endpoint first, At(kMetricsVariable, Endpoint::Parse(metrics)));
  // With port 0, each process picks its own.
  if (first.port != 0) settings.metrics = first;
  return absl::OkStatus();
}

}  // namespace parashard
