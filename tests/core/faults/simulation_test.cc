// Deterministic simulation, as in FoundationDB. A server's partitions and its clients run on one
// thread, and a seed decides the order of their work, which messages are dropped, repeated and
// delayed, and when the server dies, its disk fills or the power fails.
//
// Each run draws a fresh base seed and prints it. Set PARASHARD_SIMULATION_SEED to repeat a run.

#include <deque>
#include <list>

#include "common/flat.h"
#include "communicator/client/session.h"
#include "table/spec_codec.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/seeds.h"
#include "tests/support/cluster/stepped_executor.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

// A gradient of -1 adds 1.
const TableSpec kCounts{"counts", 1, {.lr = 1}};
const TableSpec kAdam{"adam", 100, Optimizer::Default(OptimizerKind::kAdam),
                      Initializer::Uniform(-1, 1, 0)};
constexpr uint64_t kKeys = 4000;
// The first two train in sync.
constexpr uint32_t kClients = 4;

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : random_(seed),
        is_synced_(seed % 2 == 0),
        threads_(1 + seed / 2 % 4),
        world_({.drop = 0.1, .repeat = 0.1, .delay = 0.2, .seed = seed},
               FakeWorld::Stepping::kManual) {
    world_.timeouts.peer = Seconds(1e6);
    host_ = &world_.NewProcess();
    Must(StartServer());
    for (uint32_t rank = 0; rank < kClients; ++rank) {
      Client& client = clients_.emplace_back(world_.NewProcess().runtime);
      ++unanswered_;
      client.session.Open(1, [this](const auto& reply) { Count(reply.status()); });
      Settle();
      for (const TableSpec& spec : {kCounts, kAdam}) {
        proto::CreateTableT create;
        create.spec = EncodeSpec(spec);
        Change(client, TableRequest(std::move(create)));
      }
      if (rank < 2)
        Change(client, TableRequest(proto::BeginStepsT{
                           .group = 1, .rank = rank, .trainer_count = 2, .sync = true}));
    }
    Settle();
  }

  // Gives a digest of all that the tables held on the way.
  uint64_t Run() {
    uint64_t digest = 0;
    for (int round = 0; round < 3; ++round) {
      for (int fault = 0; fault < 4; ++fault) {
        InjectFault();
        // It keeps every row, and goes on in slices among the pushes and faults that follow.
        if (fault == 0)
          Change(clients_[3],
                 TableRequest(proto::ShrinkT{.name = "adam", .decay = 0.5, .max_unseen_days = 1}));
        for (uint64_t steps = 200 + random_.Below(1000); steps > 0; --steps) {
          if (random_.Below(25) == 0) Push(random_.Below(kClients));
          Step();
        }
      }
      host_->files.Heal();
      while (clients_[0].pushes != clients_[1].pushes) {
        Push(clients_[0].pushes < clients_[1].pushes ? 0 : 1);
        Step();
      }
      Settle();
      CheckTotals();
      const uint64_t before = Digest();
      Restart();
      EXPECT_EQ(Digest(), before);
      digest = Mix(digest + before);
    }
    return digest;
  }

  int restarts = 0;

 private:
  struct Client {
    explicit Client(const Runtime& runtime)
        : session(runtime, 0, {"host", 1}, 1 << 30, cancellation) {}

    Cancellation cancellation;
    int pushes = 0;
    int in_flight = 0;
    Session session;
  };

  absl::Status StartServer() {
    host_->frozen = false;
    PS_ASSIGN_OR_RETURN(
        server_, Server::Start(host_->runtime, {"host", 1},
                               {.worker_threads = threads_,
                                .allowed_folders = {scratch_.path()},
                                .storage = {2500 << 10, scratch_ / "state",
                                            is_synced_ ? Durability::kFsync : Durability::kLog},
                                .snapshot_after_bytes = 1 << 20,
                                .snapshot_after_sizes = 0,
                                .background_record_bytes = 8 << 10,
                                .new_executor = [this] {
                                  return std::make_unique<SteppedExecutor>(tasks_);
                                }}));
    return absl::OkStatus();
  }

  // The server may die again while it recovers.
  void Restart() {
    while (true) {
      ++restarts;
      host_->frozen = true;
      host_->files.DieAfter(0);
      server_.reset();
      host_->files.Heal();
      if (is_synced_ && random_.Below(2) == 0) host_->files.CutPower(random_);
      const bool dies_again = random_.Below(3) == 0;
      if (dies_again) host_->files.DieAfter(random_.Below(16));
      const absl::Status started = StartServer();
      if (!dies_again) return Must(started);
    }
  }

  void InjectFault() {
    host_->files.Heal();
    const uint64_t writes = random_.Below(random_.Below(2) == 0 ? 30 : 2500);
    switch (random_.Below(3)) {
      case 0:
        return Restart();
      case 1:
        return host_->files.DieAfter(writes, [this] { host_->frozen = true; });
      default:
        return host_->files.FillAfter(writes);
    }
  }

  void Step() {
    if (host_->frozen || !server_->failure().status().ok()) {
      EXPECT_TRUE(host_->frozen || FailsWith(server_->failure().status(), "No space"));
      Restart();
    }
    std::vector<Tasks*> ready;
    for (Tasks& tasks : tasks_) {
      if (!tasks.empty()) ready.push_back(&tasks);
    }
    if (ready.empty() || random_.Below(world_.has_due_message() ? 2 : 10) == 0)
      return world_.Step();
    Tasks& tasks = *ready[random_.Below(ready.size())];
    const std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    task();
  }

  void Count(const absl::Status& status) {
    failure_.Update(status);
    --unanswered_;
  }

  void Settle() {
    for (int steps = 0; unanswered_ > 0; ++steps) {
      if (steps == 1'000'000) failure_.Update(absl::DeadlineExceededError("a call hangs"));
      Must(failure_);
      Step();
    }
    Must(failure_);
  }

  void Change(Client& client, proto::TableRequestT request, Frames arrays = {}) {
    ++unanswered_;
    ++client.in_flight;
    client.session.Change(std::move(request), std::move(arrays),
                          [this, &client](const auto& reply) {
                            --client.in_flight;
                            Count(reply.status());
                          });
  }

  Message Read(proto::TableRequestT request, Frames arrays = {}, size_t reply_bytes = 0) {
    ++unanswered_;
    clients_[0].session.Read(std::move(request), std::move(arrays), reply_bytes,
                             [this](const auto& reply) {
                               last_reply_ = reply.value_or(Message{});
                               Count(reply.status());
                             });
    Settle();
    return last_reply_;
  }

  void Push(uint32_t rank) {
    Client& client = clients_[rank];
    if (client.in_flight > 0 && (rank < 2 || client.pushes % 8 == 0)) return;
    // A small push reaches only some partitions.
    const ShardOrder order(
        DrawKeys(random_, random_.Below(random_.Below(4) == 0 ? 4 : 500), kKeys));
    for (const Key key : order.keys().As<Key>()) ++totals_[key];
    proto::PushT push;
    push.group = push.steps = rank < 2 ? 1 : 0;
    for (const char* name : {"counts", "adam"}) {
      push.parts.push_back(std::make_unique<proto::PushPartT>(proto::PushPartT{.name = name}));
    }
    ++client.pushes;
    Change(client, TableRequest(std::move(push)),
           {order.keys(),
            Buffer::CopyOf<float>(std::vector<float>(order.size(), -1)),
            {},
            order.keys(),
            Buffer::CopyOf<float>(DrawGradients(random_, order.size() * kAdam.dim)),
            {}});
  }

  void CheckTotals() {
    const ShardOrder order(KeyRange(0, kKeys));
    const Message reply = Read(TableRequest(proto::PullT{.parts = {"counts"}}), {order.keys()},
                               kKeys * sizeof(float));
    std::vector<float> totals(kKeys);
    order.SpreadRows(0, reply.arrays.at(0).As<float>(), 1, totals);
    EXPECT_TRUE(totals == totals_);
  }

  // Of the checksums of a save, which cover weights, optimizer state and counts.
  uint64_t Digest() {
    // The disk may have been too full for the server to go on.
    Step();
    const uint64_t id = random_.Next();
    Change(clients_[2], TableRequest(proto::BeginSaveT{.folder = scratch_.path(), .id = id}));
    Settle();
    const auto reply = Must(Unpack<proto::TableReplyT>(
        Read(TableRequest(proto::AwaitSaveT{.id = id})).header, "the reply"));
    uint64_t digest = 0;
    for (const auto& part : reply.parts) {
      for (const proto::Block& block : part->blocks) digest = Mix(digest + block.checksum());
    }
    EXPECT_LT(reply.tables.at(0)->rows_in_memory, reply.tables.at(0)->rows);
    return digest;
  }

  Random random_;
  const bool is_synced_;
  const int threads_;
  const ScratchFolder scratch_;
  std::vector<float> totals_ = std::vector<float>(kKeys);
  int unanswered_ = 0;
  absl::Status failure_;
  Message last_reply_;
  std::list<Tasks> tasks_;
  FakeWorld world_;
  FakeWorld::Process* host_;
  std::unique_ptr<Server> server_;
  std::deque<Client> clients_;
};

// The parameter is added to the base seed.
class Seeded : public testing::TestWithParam<uint64_t> {
 protected:
  static std::string HowToRepeat() {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    return absl::StrCat("To repeat this failure: ./dev bazel test --test_env=", kSeedVariable, "=",
                        BaseSeed(), " --test_filter=", test.test_suite_name(), ".", test.name(),
                        " //tests/core/faults:simulation_test");
  }

  const uint64_t seed_ = BaseSeed() + GetParam();
  // As a member, it also annotates an exception that ends the test's body.
  const testing::ScopedTrace trace_{__FILE__, __LINE__, HowToRepeat()};
};

class Simulated : public Seeded {};

TEST_P(Simulated, EveryTotalIsExactAndRecoveryKeepsEveryBit) {
  Simulation simulation(seed_);
  simulation.Run();
  EXPECT_GT(simulation.restarts, 6);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Simulated, testing::Range<uint64_t>(0, 10));

class SimulatedTwice : public Seeded {};

// The Adam rows depend on the order in which the clients' pushes came.
TEST_P(SimulatedTwice, ASeedReproduces) {
  EXPECT_EQ(Simulation(seed_).Run(), Simulation(seed_).Run());
}

INSTANTIATE_TEST_SUITE_P(Seeds, SimulatedTwice, testing::Values(100, 101));

}  // namespace
}  // namespace parashard
