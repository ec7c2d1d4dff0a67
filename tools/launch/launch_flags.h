#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "common/os/environment.h"
#include "tools/launch/launch_settings.h"

namespace parashard {

struct LaunchFlag {
  const char* name;
  const char* variable;  // Gives the value if the flag does not.
  const char* type;
  const char* help;
};

inline constexpr std::array<LaunchFlag, 14> kLaunchFlags = {{
    {"--run_mode", "PADDLE_RUN_MODE", "ps|collective|rpc",
     "Default: collective, or ps with any server or trainer flag"},
    {"--master", "PADDLE_MASTER", "HOST:PORT", "Where the nodes' launchers meet"},
    {"--nnodes", "PADDLE_NNODES", "N", "Nodes in the job (default: an engine's tasks, or 1)"},
    {"--rank", "PADDLE_RANK", "N", "This node's place (default: in order of arrival)"},
    {"--nproc_per_node", "PADDLE_NPROC_PER_NODE", "N",
     "Processes on this node (default: one for each device, or 1)"},
    {"--server_num", "PADDLE_SERVER_NUM", "N", "Servers on this node"},
    {"--trainer_num", "PADDLE_TRAINER_NUM", "N", "Trainers on this node"},
    {"--servers", "PADDLE_SERVERS_ENDPOINTS", "HOST:PORT,...", "All the job's servers"},
    {"--trainers", "PADDLE_TRAINERS_ENDPOINTS", "HOST:PORT,...", "All the job's trainers"},
    {"--devices", "PADDLE_DEVICES", "0,1,...", "GPUs to hand out in FLAGS_selected_gpus"},
    {"--host", "POD_IP", "HOST", "This node's address (default: the one that faces the master)"},
    {"--log_dir", "PADDLE_LOG_DIR", "DIR", "Where each process gets a log (default: log)"},
    {"--job_id", "PADDLE_JOB_ID", "ID", "Processes of another job are refused (default: default)"},
    {"--max_restart", "PADDLE_MAX_RESTART", "N", "How often a failed job is restarted (default 0)"},
}};

// `given` has the values of flags by name. An error names the flag or the variable.
absl::StatusOr<LaunchSettings> ReadLaunchFlags(const std::map<std::string, std::string>& given,
                                               std::vector<std::string> program,
                                               const Variables& variables);

}  // namespace parashard
