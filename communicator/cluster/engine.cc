#include "communicator/cluster/engine.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/hash.h"
#include "common/text.h"
#include "communicator/cluster/visible_gpus.h"

namespace parashard {
namespace {

constexpr char kLoopback[] = "127.0.0.1";

// Below torchrun's own ports, and below those that Kubernetes and the kernel hand out.
constexpr uint32_t kFirstPort = 10000;
constexpr uint32_t kPortCount = 19000;

struct RankVariables {
  const char* rank;
  const char* size;
  const char* local_rank;
};

absl::StatusOr<Engine> ReadRanks(const Variables& variables, std::string name,
                                 const RankVariables& names) {
  Engine engine{.name = std::move(name)};
  PS_ASSIGN_OR_RETURN(engine.size, RequiredNumber(variables, names.size, "the number of tasks", 1,
                                                  Engine::kMaxTasks));
  PS_ASSIGN_OR_RETURN(
      engine.rank, RequiredNumber(variables, names.rank, "this task's rank", 0, engine.size - 1));
  PS_ASSIGN_OR_RETURN(engine.local_rank,
                      RequiredNumber(variables, names.local_rank, "this task's rank on its host", 0,
                                     engine.size - 1));
  return engine;
}

absl::StatusOr<Engine> ReadTorchrun(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(Engine engine,
                      ReadRanks(variables, "torchrun", {"RANK", "WORLD_SIZE", "LOCAL_RANK"}));
  PS_ASSIGN_OR_RETURN(engine.local_size, RequiredNumber(variables, "LOCAL_WORLD_SIZE",
                                                        "the tasks on this host", 1, engine.size));
  PS_ASSIGN_OR_RETURN(engine.master_host, Required(variables, "MASTER_ADDR", "task 0's host"));
  // Unless the user names it, every run has the id "none".
  engine.job_id =
      absl::StrCat("torchrun-", variables("TORCHELASTIC_RUN_ID"), "-", variables("MASTER_PORT"));
  return engine;
}

absl::StatusOr<Engine> ReadOpenMpi(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(Engine engine, ReadRanks(variables, "Open MPI",
                                               {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                                "OMPI_COMM_WORLD_LOCAL_RANK"}));
  PS_ASSIGN_OR_RETURN(engine.local_size, RequiredNumber(variables, "OMPI_COMM_WORLD_LOCAL_SIZE",
                                                        "the tasks on this host", 1, engine.size));
  PS_ASSIGN_OR_RETURN(const std::string job, Required(variables, "PMIX_NAMESPACE", "the job's id"));
  engine.job_id = "mpi-" + job;
  return engine;
}

// Of a list such as "rack[1-2]n[07-09,12],login".
absl::StatusOr<std::string> FirstSlurmNode(const Variables& variables) {
  constexpr char kNodes[] = "SLURM_STEP_NODELIST";
  PS_ASSIGN_OR_RETURN(const std::string list, Required(variables, kNodes, "the step's nodes"));
  absl::Status malformed = Invalid(kNodes, " is not a list of nodes: ", Quoted(list));
  std::string node;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      node += list[at];
      continue;
    }
    const size_t digits_end = list.find_first_not_of("0123456789", at + 1);
    const size_t close = list.find(']', at);
    if (close == std::string::npos || digits_end == at + 1) return malformed;
    node += list.substr(at + 1, digits_end - at - 1);
    at = close;
  }
  if (!Endpoint::Parse(node + ":0").ok()) return malformed;
  return node;
}

absl::StatusOr<Engine> ReadSlurm(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(
      Engine engine,
      ReadRanks(variables, "Slurm", {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"}));
  PS_ASSIGN_OR_RETURN(const uint32_t nodes, RequiredNumber(variables, "SLURM_STEP_NUM_NODES",
                                                           "the number of nodes", 1, engine.size));
  engine.local_size = (engine.size + nodes - 1) / nodes;
  PS_ASSIGN_OR_RETURN(engine.master_host, FirstSlurmNode(variables));
  engine.job_id =
      absl::StrCat("slurm-", variables("SLURM_JOB_ID"), ".", variables("SLURM_STEP_ID"));
  return engine;
}

// With --pty, task 0 is mostly a shell, and the others have ended. What is typed there gets a
// process group of its own, unlike what a script starts.
bool IsTypedInSlurmShell(const Variables& variables) {
  if (variables("SLURM_PTY_PORT").empty()) return false;
  pid_t task = 0;
  return variables("SLURM_STEP_NUM_TASKS") == "1" ||
         !absl::SimpleAtoi(variables("SLURM_TASK_PID"), &task) || getpgid(task) != getpgrp();
}

// A batch script and a user's shell have Slurm's variables too, but are not tasks of a job.
bool IsSlurmTask(const Variables& variables) {
  // Such as that of salloc's shell.
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  uint32_t step = 0;
  return absl::SimpleAtoi(variables("SLURM_STEP_ID"), &step) && step < kFirstSpecialStep &&
         !variables("SLURM_STEP_NUM_TASKS").empty() && !IsTypedInSlurmShell(variables);
}

bool HasPaddleRank(const Variables& variables) {
  return variables("TRAINING_ROLE") == "PSERVER" || !variables("PADDLE_TRAINER_ID").empty() ||
         !variables("PADDLE_CURRENT_ENDPOINT").empty();
}

}  // namespace

absl::StatusOr<std::optional<Engine>> Engine::FromVariables(const Variables& variables) {
  const std::string choice = variables("PARASHARD_ENGINE");
  if (!choice.empty() && choice != "auto" && choice != "none") {
    return Invalid("PARASHARD_ENGINE must be auto or none, not ", Quoted(choice));
  }
  if (choice == "none" || HasPaddleRank(variables)) return std::nullopt;
  const auto read = !variables("TORCHELASTIC_RUN_ID").empty()    ? ReadTorchrun
                    : !variables("OMPI_COMM_WORLD_SIZE").empty() ? ReadOpenMpi
                    : IsSlurmTask(variables)                     ? ReadSlurm
                                                                 : nullptr;
  if (read == nullptr) return std::nullopt;
  PS_ASSIGN_OR_RETURN(Engine engine, read(variables));
  if (const std::string master = variables("PADDLE_MASTER"); !master.empty()) {
    PS_ASSIGN_OR_RETURN(const Endpoint endpoint, At("PADDLE_MASTER", Endpoint::Parse(master)));
    engine.master_host = endpoint.host;
  } else if (engine.local_size == engine.size) {
    // It needs no name service, and no other host can reach it.
    engine.master_host = kLoopback;
  }
  return engine;
}

absl::StatusOr<Endpoint> Engine::RendezvousEndpoint(RendezvousKind kind) const {
  if (master_host.empty()) {
    return Invalid(name, " has spread ", size,
                   " tasks over several hosts, and does not say where task 0 is. Set PADDLE_MASTER "
                   "to its host and a free port, as in mpirun -x PADDLE_MASTER=node0:6170");
  }
  const uint64_t offset = HashBytes(job_id) % kPortCount + static_cast<uint64_t>(kind);
  return Endpoint{master_host, static_cast<uint16_t>(kFirstPort + offset % kPortCount)};
}

absl::Status Engine::CheckTrainerCount(const Variables& variables) const {
  const std::string stated = variables("PADDLE_TRAINERS_NUM");
  uint32_t count = 0;
  if (stated.empty() || (absl::SimpleAtoi(stated, &count) && count == size)) {
    return absl::OkStatus();
  }
  return Invalid("PADDLE_TRAINERS_NUM is ", Quoted(stated), ", but ", name, " has started ",
                 Counted(size, "task"), ". Unset it, or give each task its PADDLE_TRAINER_ID.");
}

uint32_t EngineLocalRank(const Variables& variables) {
  return Engine::FromVariables(variables).value_or(std::nullopt).value_or(Engine()).local_rank;
}

absl::StatusOr<int> SelectedGpu(const Variables& variables) {
  const uint32_t turn = EngineLocalRank(variables);
  const VisibleGpus visible(variables);
  PS_ASSIGN_OR_RETURN(const std::vector<int> selected, visible.Selected());
  if (!selected.empty()) return selected[turn % selected.size()];
  // Slurm may show each task only its own.
  return static_cast<int>(visible.count() == 0 ? turn : turn % visible.count());
}

}  // namespace parashard
