// Long work gives way to requests. The test runs the server's tasks, so no clock is involved.

#include "communicator/client/session.h"
#include "table/spec_codec.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stepped_executor.h"

namespace parashard {
namespace {

class Slices : public testing::Test {
 protected:
  struct Client {
    explicit Client(const Runtime& runtime)
        : session(runtime, 0, {"host", 1}, 1 << 20, cancellation) {}

    Cancellation cancellation;
    Session session;
  };

  // Delivers the messages that are on their way, and runs one task.
  void Step() {
    do {
      world_.Step();
    } while (world_.has_due_message());
    for (Tasks& tasks : tasks_) {
      if (tasks.empty()) continue;
      const std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      return task();
    }
  }

  void AwaitAnswers(size_t count) {
    while (answers_.size() < count) Step();
  }

  auto Note(const std::string& name) {
    return [this, name](const auto& reply) {
      answers_.push_back(reply.ok() ? name : reply.status().ToString());
    };
  }

  Session& Connect() {
    Session& session = clients_.emplace_back(world_.NewProcess().runtime).session;
    session.Open(1, Note("open"));
    AwaitAnswers(answers_.size() + 1);
    return session;
  }

  // Creates the table "t", and forgets the answers so far.
  void CreateTable(Session& session) {
    proto::CreateTableT create;
    create.spec = EncodeSpec({"t", 1});
    session.Change(TableRequest(create), {}, Note("create"));
    AwaitAnswers(answers_.size() + 1);
    answers_.clear();
  }

  std::vector<std::string> answers_;
  std::list<Tasks> tasks_;
  FakeWorld world_{{}, FakeWorld::Stepping::kManual};
  const std::unique_ptr<Server> server_ = Must(Server::Start(
      world_.NewProcess().runtime, {"host", 1},
      {.new_executor = [this] { return std::make_unique<SteppedExecutor>(tasks_); }}));
  std::list<Client> clients_;
};

TEST_F(Slices, APullOvertakesAShrinkAndTheChangesThatWaitForIt) {
  Session& shrinker = Connect();
  Session& second_shrinker = Connect();
  Session& dater = Connect();
  Session& reader = Connect();
  CreateTable(reader);

  const auto shrink = TableRequest(proto::ShrinkT{.name = "t", .decay = 1});
  shrinker.Change(shrink, {}, Note("shrink"));
  for (int i = 0; i < 10; ++i) Step();
  dater.Change(TableRequest(proto::SetDateT{.day = 1}), {}, Note("date"));
  second_shrinker.Change(shrink, {}, Note("second shrink"));
  for (int i = 0; i < 10; ++i) Step();
  const ShardOrder order(std::vector<Key>{1, 2, 3});
  reader.Read(TableRequest(proto::PullT{.parts = {"t"}}), {order.keys()}, 3 * sizeof(float),
              Note("pull"));
  AwaitAnswers(4);
  EXPECT_THAT(answers_, testing::UnorderedElementsAre("pull", "shrink", "date", "second shrink"));
  EXPECT_EQ(answers_[0], "pull");
}

TEST_F(Slices, ALeaseDoesNotOvertakeAShrinkThatWaits) {
  Session& shrinker = Connect();
  Session& second_shrinker = Connect();
  Session& leaser = Connect();
  CreateTable(leaser);

  const auto shrink = TableRequest(proto::ShrinkT{.name = "t", .decay = 1});
  shrinker.Change(shrink, {}, Note("shrink"));
  for (int i = 0; i < 10; ++i) Step();
  second_shrinker.Change(shrink, {}, Note("second shrink"));
  for (int i = 0; i < 10; ++i) Step();
  proto::LeaseT lease;
  lease.pass_id = 1;
  lease.tables.push_back(EncodeSpec({"t", 1}));
  leaser.Change(TableRequest(std::move(lease)), {}, Note("lease"));
  AwaitAnswers(3);
  EXPECT_THAT(answers_, testing::ElementsAre("shrink", "second shrink", "lease"));
}

}  // namespace
}  // namespace parashard
