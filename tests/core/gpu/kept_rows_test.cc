// When trainers may keep the rows of one pass for the next: GpuPassClient::IsUnchangedSince.

#include <optional>

#include "communicator/client/gpu_pass_client.h"
#include "tests/support/cluster/durable_options.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/gpu/held_rows.h"

namespace parashard {
namespace {

const TableSpec kFirst{"first", 2, {.lr = 1}};
const TableSpec kSecond{"second", 2, {.lr = 1}};
const TableSpec kOther{"other", 2, {.lr = 1}};

// Unless a test says otherwise, a pass leases the first two tables and trains the first.
class KeptRows : public testing::Test {
 protected:
  explicit KeptRows(uint64_t snapshot_after_bytes = 1 << 30)
      : cluster_(2, {}, DurableOptions(scratch_, snapshot_after_bytes)) {
    for (const TableSpec& spec : {kFirst, kSecond, kOther}) Must(client_.CreateTable(spec));
  }

  void Begin(const std::vector<TableSpec>& tables = {kFirst, kSecond}) {
    pass_.emplace(holder_->tables, ++pass_id_);
    Must(pass_->Lease(tables, nullptr));
  }

  void TrainAndEnd() {
    Must(held_.Fetch(*pass_));
    held_.StepAll(-1);
    Must(pass_->BeginWriteBack());
    Must(held_.WriteBack(*pass_));
    Must(pass_->End());
  }

  bool IsUnchangedSince(uint64_t pass_id) {
    return Must(pass_->IsUnchangedSince(pass_id, nullptr));
  }

  // Runs a pass, and gives whether it could have kept the rows of the one before.
  bool RunPass() {
    Begin();
    const bool may_keep = IsUnchangedSince(pass_id_ - 1);
    TrainAndEnd();
    return may_keep;
  }

  const std::vector<Key> keys_ = KeyRange(0, 100);
  const ScratchFolder scratch_;
  FakeCluster cluster_;
  const std::unique_ptr<FakeCluster::Client> bystander_ = cluster_.NewClient();
  TableClient& client_ = bystander_->tables;
  const std::unique_ptr<FakeCluster::Client> holder_ = cluster_.NewClient();
  uint64_t pass_id_ = 0;  // Of the latest pass.
  std::optional<GpuPassClient> pass_;
  HeldRows held_{kFirst, keys_};
};

TEST_F(KeptRows, ComeOnlyFromTheLatestPass) {
  Begin();
  EXPECT_FALSE(IsUnchangedSince(0));
  EXPECT_FALSE(IsUnchangedSince(99));
  TrainAndEnd();
  EXPECT_TRUE(RunPass());
  Begin();
  EXPECT_FALSE(IsUnchangedSince(1));
  EXPECT_TRUE(IsUnchangedSince(2));
  EXPECT_FALSE(IsUnchangedSince(3));
  Must(pass_->End());
  EXPECT_TRUE(RunPass()) << "after a pass that only reads";
}

TEST_F(KeptRows, OutlastAllThatFetchCannotSee) {
  TableSpec spec{
      .name = "picky",
      .dim = 3,
      .optimizer = {.kind = OptimizerKind::kAdagrad, .lr = 0.1, .initial_accumulator_value = 0.5},
      .initializer = Initializer::Uniform(1, 2, 3),
      .admission = {.count = 2}};
  Must(client_.CreateTable(spec));
  Begin({spec});
  HeldRows kept(spec, keys_);
  Must(kept.Fetch(*pass_));
  // The keys end as absent, as candidates and as rows, in turn.
  const std::vector<float> gradient = {0.3F, -0.7F, 0.1F};
  for (size_t i = 0; i < keys_.size(); ++i) {
    for (size_t step = 0; step < i % 3; ++step) kept.Step(i, gradient.data(), {1, 1});
  }
  Must(pass_->BeginWriteBack());
  Must(kept.WriteBack(*pass_));
  Must(pass_->End());
  EXPECT_EQ(InfoOf(client_, spec).rows, 33U);
  EXPECT_EQ(InfoOf(client_, spec).candidates, 33U);

  for (const Day day : {0, 5, 5}) Must(client_.SetDate(day));
  for (const bool delta : {false, true}) Save(client_, scratch_ / "saves", delta);
  Pulled(client_, spec, KeyRange(0, 200));
  Must(client_.CreateTable(spec));
  spec.optimizer.lr = 0.05;
  spec.admission = {};
  Must(client_.TuneTable(spec));
  EXPECT_FALSE(PushAll(client_, spec, keys_, NAN).ok());
  Must(PushAll(client_, kOther, keys_, -1));
  Must(client_.Shrink("other", {}));
  RunPass();

  Begin({spec});
  EXPECT_TRUE(IsUnchangedSince(1));
  HeldRows fetched(spec, keys_);
  Must(fetched.Fetch(*pass_));
  for (size_t i = 0; i < keys_.size(); ++i) {
    RowTail tail = kept.Tail(i);
    tail.has_changed = 0;
    kept.SetTail(i, tail);
  }
  EXPECT_EQ(fetched.rows, kept.rows);
}

TEST_F(KeptRows, AreStaleAfterAChangeOfOneTableOnOneServer) {
  RunPass();
  const std::vector<float> weights = {9, 9};
  for (const uint32_t server : {0, 1}) {
    const ShardRange shards = ShardMap{2}.ShardsOf(server);
    const std::vector<Key> key = {*std::ranges::find_if(keys_, [&](Key candidate) {
      return ShardOf(candidate) >= shards.begin && ShardOf(candidate) < shards.end;
    })};
    Must(client_.Insert(kSecond, key, weights, OnConflict::kKeep));
    EXPECT_FALSE(RunPass());
    Must(client_.Insert(kFirst, key, weights, OnConflict::kOverwrite));
    EXPECT_FALSE(RunPass());
    for (const TableSpec& spec : {kFirst, kSecond}) {
      Must(PushAll(holder_->tables, spec, key, -1));
      EXPECT_FALSE(RunPass());
    }
    EXPECT_TRUE(RunPass());
  }
  // It deletes no row, but decays their counts.
  EXPECT_EQ(Must(client_.Shrink("first", {.min_score = 0})), 0U);
  EXPECT_FALSE(RunPass());
}

TEST_F(KeptRows, AreStaleAfterASyncStepButNotAfterOneWithNoKeys) {
  const auto other = cluster_.NewClient();
  Must(client_.BeginSteps({1, 0, 2, /*sync=*/true}));
  Must(other->tables.BeginSteps({1, 1, 2, /*sync=*/true}));
  const auto push = [&](TableClient& client, const std::vector<Key>& keys) {
    const std::vector<float> gradients(keys.size() * kFirst.dim, -1);
    const TableGradients batch{TableKeys(kFirst, keys), gradients};
    return Must(client.StartPush({&batch, 1}, {.group = 1, .steps = 1}));
  };
  RunPass();
  const auto empty = push(client_, {});
  Must(push(other->tables, {})->Wait());
  Must(empty->Wait());
  EXPECT_TRUE(RunPass());

  // The push is held, and applied only when the other trainer leaves.
  const auto held = push(client_, keys_);
  Must(client_.SetDate(1));
  Must(other->tables.EndSteps(1));
  Must(held->Wait());
  EXPECT_FALSE(RunPass());
}

TEST_F(KeptRows, AreStaleAfterALoad) {
  const std::string start = Save(client_, scratch_ / "saves");
  RunPass();
  Must(Load(holder_->tables, start));
  EXPECT_FALSE(RunPass());
  EXPECT_TRUE(RunPass());
}

TEST_F(KeptRows, NeedEachTableToComeFromThatPass) {
  RunPass();
  Begin({kFirst});
  EXPECT_TRUE(IsUnchangedSince(1));
  TrainAndEnd();
  Begin();
  EXPECT_FALSE(IsUnchangedSince(1));
  EXPECT_FALSE(IsUnchangedSince(2));
  TrainAndEnd();
  Begin({kFirst, kSecond, kOther});
  EXPECT_FALSE(IsUnchangedSince(3));
}

TEST_F(KeptRows, NeverComeFromOrOutlastAPassThatWasGivenUp) {
  RunPass();
  for (const uint64_t passes_ago : {1, 2}) {
    Begin();
    pass_.reset();
    Begin();
    EXPECT_FALSE(IsUnchangedSince(pass_id_ - passes_ago));
    TrainAndEnd();
  }
}

TEST_F(KeptRows, OnlyTheHolderOfALeaseMayAsk) {
  RunPass();
  EXPECT_TRUE(FailsWith(pass_->IsUnchangedSince(1, nullptr).status(), "no lease"));
  Begin();
  GpuPassClient peer(client_, pass_id_);
  EXPECT_TRUE(FailsWith(peer.IsUnchangedSince(1, nullptr).status(), "another trainer"));
}

TEST_F(KeptRows, APassWithNoTablesAsksNoServer) {
  holder_->cancellation.Cancel(Refused("any call to a server fails"));
  Begin({});
  EXPECT_TRUE(IsUnchangedSince(99));
}

// The parameter says whether restarts go by snapshots, or only by the log.
class KeptRowsAndRestarts : public KeptRows, public testing::WithParamInterface<bool> {
 protected:
  KeptRowsAndRestarts() : KeptRows(GetParam() ? 1 : 1 << 30) {}

  // Where each change starts a snapshot, the second waits for the first's.
  void RestartOne() {
    for (int i = 0; i < 3; ++i) Must(client_.SetDate(0));
    cluster_.Restart(1);
  }
};

TEST_P(KeptRowsAndRestarts, AServerVouchesOnlyForPassesThatBeganSinceItsStart) {
  RunPass();
  RestartOne();
  EXPECT_FALSE(RunPass());

  Begin();
  EXPECT_TRUE(IsUnchangedSince(pass_id_ - 1));
  RestartOne();
  EXPECT_FALSE(IsUnchangedSince(pass_id_ - 1));
  TrainAndEnd();
  EXPECT_FALSE(RunPass());
  EXPECT_TRUE(RunPass());
}

INSTANTIATE_TEST_SUITE_P(Recoveries, KeptRowsAndRestarts, testing::Bool());

}  // namespace
}  // namespace parashard
