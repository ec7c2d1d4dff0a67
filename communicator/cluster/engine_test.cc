#include "communicator/cluster/engine.h"

#include <map>
#include <set>

#include "communicator/cluster/peer_settings.h"
#include "communicator/cluster/role.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Values = std::map<std::string, std::string>;
using RendezvousKind = Engine::RendezvousKind;

Values With(Values changes, const Values& rest) {
  changes.insert(rest.begin(), rest.end());
  return changes;
}

Values Slurm(Values changes = {}) {
  return With(std::move(changes), {{"SLURM_JOB_ID", "41"},
                                   {"SLURM_STEP_ID", "0"},
                                   {"SLURM_STEP_NUM_TASKS", "5"},
                                   {"SLURM_STEP_NUM_NODES", "2"},
                                   {"SLURM_STEP_NODELIST", "gpu[07-08]"},
                                   {"SLURM_PROCID", "4"},
                                   {"SLURM_LOCALID", "1"}});
}

Values OpenMpi(Values changes = {}) {
  return With(std::move(changes), {{"OMPI_COMM_WORLD_SIZE", "4"},
                                   {"OMPI_COMM_WORLD_RANK", "3"},
                                   {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                                   {"OMPI_COMM_WORLD_LOCAL_RANK", "3"},
                                   {"PMIX_NAMESPACE", "prterun-login-77@1"}});
}

Values Torchrun(Values changes = {}) {
  return With(std::move(changes), {{"TORCHELASTIC_RUN_ID", "none"},
                                   {"WORLD_SIZE", "8"},
                                   {"RANK", "6"},
                                   {"LOCAL_WORLD_SIZE", "4"},
                                   {"LOCAL_RANK", "2"},
                                   {"MASTER_ADDR", "first"},
                                   {"MASTER_PORT", "29500"}});
}

absl::StatusOr<std::optional<Engine>> Read(const Values& values) {
  return Engine::FromVariables(VariablesOf(values));
}

std::string Summary(const Values& values) {
  const std::optional<Engine> engine = Must(Read(values));
  if (!engine) return "none";
  return absl::StrCat(engine->name, " ", engine->rank, "/", engine->size, " ", engine->local_rank,
                      "/", engine->local_size, " ", engine->master_host, " ", engine->job_id);
}

Endpoint RendezvousEndpoint(const Values& values, RendezvousKind kind) {
  return Must(Must(Read(values))->RendezvousEndpoint(kind));
}

TEST(Engine, IsTheInnermost) {
  EXPECT_EQ(Summary({}), "none");
  EXPECT_EQ(Summary(Slurm()), "Slurm 4/5 1/3 gpu07 slurm-41.0");
  EXPECT_EQ(Summary(OpenMpi(Slurm())), "Open MPI 3/4 3/4 127.0.0.1 mpi-prterun-login-77@1");
  EXPECT_EQ(Summary(Torchrun(OpenMpi(Slurm()))), "torchrun 6/8 2/4 first torchrun-none-29500");
}

TEST(Engine, IsNotABatchScriptOrAShell) {
  const Values one_task = Slurm({{"SLURM_STEP_NUM_TASKS", "1"},
                                 {"SLURM_STEP_NUM_NODES", "1"},
                                 {"SLURM_PROCID", "0"},
                                 {"SLURM_LOCALID", "0"}});
  EXPECT_EQ(Summary(one_task), "Slurm 0/1 0/1 127.0.0.1 slurm-41.0");
  EXPECT_EQ(Summary(With({{"SLURM_PTY_PORT", "40000"}}, one_task)), "none");
  const Values on_terminal = Slurm({{"SLURM_PTY_PORT", "40000"}});
  EXPECT_EQ(Summary(With({{"SLURM_TASK_PID", absl::StrCat(getpid())}}, on_terminal)),
            Summary(Slurm({})));
  EXPECT_EQ(Summary(With({{"SLURM_TASK_PID", "2147483647"}}, on_terminal)), "none");
  EXPECT_EQ(Summary(Slurm({{"SLURM_STEP_ID", "4294967290"}})), "none");
  EXPECT_EQ(Summary({{"SLURM_JOB_ID", "41"}, {"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}),
            "none");
}

TEST(Engine, YieldsToPaddlesVariablesAndToTheUser) {
  EXPECT_EQ(EngineLocalRank(VariablesOf(Torchrun())), 2U);
  for (const auto& [name, value] : {std::pair{"PADDLE_TRAINER_ID", "0"},
                                    {"PADDLE_CURRENT_ENDPOINT", "a:1"},
                                    {"TRAINING_ROLE", "PSERVER"},
                                    {"PARASHARD_ENGINE", "none"}}) {
    EXPECT_EQ(Summary(Torchrun({{name, value}})), "none") << name;
    EXPECT_EQ(EngineLocalRank(VariablesOf(Torchrun({{name, value}}))), 0U) << name;
  }
}

TEST(Engine, FindsTheFirstOfSlurmsNodes) {
  for (const auto& [list, first] : {std::pair{"a,b", "a"},
                                    {"n[3,5-9]", "n3"},
                                    {"n[009-011],m[1-2]", "n009"},
                                    {"login,n[1-2]", "login"},
                                    {"rack[1-2]-n[07-09,12].ib,b", "rack1-n07.ib"}}) {
    EXPECT_EQ(Must(Read(Slurm({{"SLURM_STEP_NODELIST", list}})))->master_host, first);
  }
}

TEST(Engine, NamesTheVariableAtFault) {
  for (const auto& [name, value] : {std::pair{"SLURM_PROCID", "5"},
                                    {"SLURM_LOCALID", ""},
                                    {"SLURM_STEP_NUM_TASKS", "many"},
                                    {"SLURM_STEP_NUM_NODES", "0"},
                                    {"SLURM_STEP_NODELIST", ""},
                                    {"SLURM_STEP_NODELIST", "n[1-2"},
                                    {"SLURM_STEP_NODELIST", "n[]"},
                                    {"SLURM_STEP_NODELIST", "n1]"},
                                    {"SLURM_STEP_NODELIST", ",n1"},
                                    {"PADDLE_MASTER", "no-port"},
                                    {"PARASHARD_ENGINE", "off"}}) {
    EXPECT_TRUE(FailsWith(Read(Slurm({{name, value}})), name)) << value;
  }
  EXPECT_TRUE(FailsWith(Read(Torchrun({{"MASTER_ADDR", ""}})), "MASTER_ADDR"));
  EXPECT_TRUE(FailsWith(Read(OpenMpi({{"PMIX_NAMESPACE", ""}})), "PMIX_NAMESPACE"));
}

TEST(Engine, GivesEachRendezvousOfEachJobAPortThatAllTasksAgreeOn) {
  std::set<uint16_t> ports;
  for (const char* step : {"0", "1", "2"}) {
    for (const RendezvousKind kind :
         {RendezvousKind::kLaunchers, RendezvousKind::kCollectives, RendezvousKind::kRpc}) {
      const Endpoint endpoint = RendezvousEndpoint(Slurm({{"SLURM_STEP_ID", step}}), kind);
      EXPECT_EQ(endpoint,
                RendezvousEndpoint(Slurm({{"SLURM_STEP_ID", step}, {"SLURM_PROCID", "1"}}), kind));
      ports.insert(endpoint.port);
    }
  }
  EXPECT_EQ(ports.size(), 9U);
  EXPECT_GE(*ports.begin(), 10000);
  EXPECT_LT(*ports.rbegin(), 29000);
}

TEST(Engine, AsksForTheMasterWhereOpenMpiSpansHosts) {
  const Values spread = OpenMpi({{"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}});
  EXPECT_EQ(Must(PeerSettings::PlaceFrom(VariablesOf(spread))).rank, 3U);
  EXPECT_TRUE(FailsWith(PeerSettings::ForCollectives(VariablesOf(spread)), "PADDLE_MASTER"));
  EXPECT_TRUE(FailsWith(PeerSettings::ForRpc({}, VariablesOf(spread)), "PADDLE_MASTER"));
  const Variables told = VariablesOf(With({{"PADDLE_MASTER", "first:7"}}, spread));
  EXPECT_EQ(Must(PeerSettings::ForCollectives(told)).master, (Endpoint{"first", 7}));
  EXPECT_EQ(Must(PeerSettings::ForRpc({}, told)).master->host, "first");
}

TEST(Engine, ConfiguresThePeersOfCollectivesAndRpc) {
  const PeerSettings ranks = Must(PeerSettings::ForCollectives(VariablesOf(Slurm())));
  const PeerSettings workers = Must(PeerSettings::ForRpc({}, VariablesOf(Slurm())));
  for (const PeerSettings& settings : {ranks, workers}) {
    EXPECT_EQ(settings.rank, 4U);
    EXPECT_EQ(settings.size, 5U);
    EXPECT_EQ(settings.job_id, "slurm-41.0");
  }
  EXPECT_EQ(ranks.master, RendezvousEndpoint(Slurm(), RendezvousKind::kCollectives));
  EXPECT_EQ(workers.master, RendezvousEndpoint(Slurm(), RendezvousKind::kRpc));

  const PeerSettings told = Must(PeerSettings::ForRpc(
      {}, VariablesOf(Slurm({{"PADDLE_MASTER_ENDPOINT", "a:1"}, {"PADDLE_JOB_ID", "mine"}}))));
  EXPECT_EQ(told.master, (Endpoint{"a", 1}));
  EXPECT_EQ(told.job_id, "mine");
}

TEST(Engine, LeavesAloneRpcWorkersThatAreNotJustItsTasks) {
  const PeerSettings given{.rank = 1, .size = 5, .master = Endpoint{"a", 1}};
  EXPECT_EQ(Must(PeerSettings::ForRpc(given, VariablesOf(Slurm()))).job_id, "");
  EXPECT_TRUE(FailsWith(PeerSettings::ForRpc({.rank = 1, .size = 9}, VariablesOf(Slurm())),
                        "PADDLE_MASTER_ENDPOINT"));
}

TEST(Engine, MakesEachTaskATrainerOfTheListedServers) {
  EXPECT_FALSE(Must(Role::FromVariables(VariablesOf(Slurm()))));
  const Values listed = Slurm({{"PADDLE_PSERVERS_IP_PORT_LIST", "a:1,b:1"}});
  for (const Values& values :
       {listed, With({{"TRAINING_ROLE", "TRAINER"}, {"PADDLE_TRAINERS_NUM", "5"}}, listed)}) {
    const Role role = *Must(Role::FromVariables(VariablesOf(values)));
    EXPECT_EQ(role.name(), "trainer 4");
    EXPECT_EQ(role.trainer_count, 5U);
    EXPECT_EQ(role.servers.size(), 2U);
    EXPECT_EQ(role.job_id, "");
  }
  const Variables miscounted = VariablesOf(With({{"PADDLE_TRAINERS_NUM", "2"}}, listed));
  EXPECT_TRUE(FailsWith(Role::FromVariables(miscounted), "PADDLE_TRAINERS_NUM", "5 tasks"));
  EXPECT_TRUE(FailsWith(PeerSettings::PlaceFrom(miscounted), "PADDLE_TRAINERS_NUM", "5 tasks"));
}

TEST(SelectedGpu, FollowsTheLocalRank) {
  const auto gpu = [](const Values& values) { return SelectedGpu(VariablesOf(values)); };
  EXPECT_EQ(Must(gpu({})), 0);
  EXPECT_EQ(Must(gpu({{"FLAGS_selected_gpus", "5,6"}})), 5);
  EXPECT_EQ(Must(gpu(Torchrun())), 2);
  EXPECT_EQ(Must(gpu(Torchrun({{"FLAGS_selected_gpus", "4,5,6,7"}}))), 6);
  EXPECT_EQ(Must(gpu(Torchrun({{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}}))), 2);
  EXPECT_EQ(Must(gpu(Torchrun({{"CUDA_VISIBLE_DEVICES", "6"}}))), 0);
  const Values both = {{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}, {"FLAGS_selected_gpus", "7,6,5,4"}};
  EXPECT_EQ(Must(gpu(Torchrun(both))), 1);
  const Values bound = {{"CUDA_VISIBLE_DEVICES", "0"}, {"SLURM_GPUS_ON_NODE", "3"}};
  EXPECT_EQ(Must(gpu(Slurm(bound))), 0);
  EXPECT_EQ(Must(gpu(Slurm(With({{"FLAGS_selected_gpus", "0,1,2"}}, bound)))), 0);
  EXPECT_TRUE(FailsWith(gpu({{"FLAGS_selected_gpus", "first"}}), "FLAGS_selected_gpus"));
}

}  // namespace
}  // namespace parashard
