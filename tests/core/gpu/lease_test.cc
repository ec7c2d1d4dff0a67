// What a pass's lease allows and refuses, and how it ends.

#include <cmath>
#include <future>
#include <optional>

#include "communicator/client/gpu_pass_client.h"
#include "communicator/client/servers.h"
#include "tests/support/cluster/durable_options.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/gpu/held_rows.h"

namespace parashard {
namespace {

using testing::Each;

const TableSpec kLeased{"leased", 2, {.lr = 1}};
const TableSpec kOther{"other", 2, {.lr = 1}};

// All weights start as 1, and the pass makes those of its table 2.
class Lease : public testing::Test {
 protected:
  explicit Lease(uint64_t snapshot_after_bytes = 1 << 30)
      : cluster_(2, {}, DurableOptions(scratch_, snapshot_after_bytes)) {
    for (const TableSpec& spec : {kLeased, kOther}) {
      Must(client_.CreateTable(spec));
      Must(PushAll(client_, spec, keys_, -1));
    }
  }

  void BeginPass() {
    Must(pass_->Lease({&kLeased, 1}, nullptr));
    Must(held_.Fetch(*pass_));
    held_.StepAll(-1);
  }

  void WriteBack() {
    Must(pass_->BeginWriteBack());
    Must(held_.WriteBack(*pass_));
  }

  absl::Status TrySave() {
    PosixFileSystem files;
    return PendingSave::Begin(client_, files, scratch_ / "tried", /*delta=*/false).status();
  }

  // Where each change starts a snapshot, the second waits for the first's.
  void RestartAll() {
    for (int i = 0; i < 3; ++i) client_.SetDate(0).IgnoreError();
    for (size_t server = 0; server < 2; ++server) cluster_.Restart(server);
  }

  const std::vector<Key> keys_ = KeyRange(0, 100);
  const ScratchFolder scratch_;
  FakeCluster cluster_;
  const std::unique_ptr<FakeCluster::Client> bystander_ = cluster_.NewClient();
  TableClient& client_ = bystander_->tables;
  const std::unique_ptr<FakeCluster::Client> holder_ = cluster_.NewClient();
  std::optional<GpuPassClient> pass_{std::in_place, holder_->tables, 7};
  HeldRows held_{kLeased, keys_};
};

TEST_F(Lease, AFetchCreatesNothing) {
  const TableSpec spec{
      .name = "picky",
      .dim = 3,
      .optimizer = {.kind = OptimizerKind::kAdagrad, .eps = 1e-8, .initial_accumulator_value = 0.5},
      .initializer = Initializer::Uniform(1, 2, 3),
      .admission = {.count = 5}};
  Must(client_.CreateTable(spec));
  const Counts counts{3, 2};
  Must(client_.Push(TableKeys(spec, std::vector<Key>{1}), std::vector<float>(3, 1), {&counts, 1}));
  Must(pass_->Lease({&spec, 1}, nullptr));
  for (const Key key : {1, 2}) {
    HeldRows held(spec, {key});
    Must(held.Fetch(*pass_));
    std::vector<float> expected = Pulled(client_, spec, {key});
    const Counts seen = key == 1 ? counts : Counts();
    expected.insert(expected.end(), {0.5, 0.5, 0.5, 0, 0, seen.shows, seen.clicks, 0, 0});
    EXPECT_EQ(held.rows, expected);
  }
  EXPECT_EQ(InfoOf(client_, spec).rows, 0U);
  EXPECT_EQ(InfoOf(client_, spec).candidates, 1U);
}

TEST_F(Lease, RefusesOtherWritersOfItsTablesAndNothingElse) {
  const Contents start = ContentsOf(Save(client_, scratch_ / "saves"));
  BeginPass();
  const auto expect_refusals = [&] {
    for (const absl::Status& status :
         {PushAll(client_, kLeased, keys_, -1), PushAll(holder_->tables, kLeased, keys_, -1),
          client_.Insert(kLeased, keys_, std::vector<float>(200, 9), OnConflict::kOverwrite),
          client_.Shrink("leased", {}).status()}) {
      EXPECT_TRUE(FailsWith(status, "leased", "is leased by a pass"));
    }
  };
  expect_refusals();
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(1));
  EXPECT_TRUE(ContentsOf(Save(client_, scratch_ / "saves")) == start);
  Must(client_.SetDate(5));
  Must(client_.TuneTable(kLeased));
  Must(client_.CreateTable(kLeased));
  GpuPassClient beside(client_, 8);
  Must(beside.Lease({&kOther, 1}, nullptr));
  Must(beside.End());

  WriteBack();
  expect_refusals();
  EXPECT_TRUE(FailsWith(TrySave(), "writing back", "leased"));
  Must(PushAll(client_, kOther, keys_, -1));

  Must(pass_->End());
  pass_.reset();
  Must(PushAll(client_, kLeased, keys_, -1));
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(3));
  Save(client_, scratch_ / "saves");
}

TEST_F(Lease, FailsASyncStepThatWasWaitingToWriteToItsTables) {
  const auto other = cluster_.NewClient();
  const std::vector<float> gradients(200, -1);
  const auto push = [&](TableClient& client, const TableSpec& spec, uint64_t group) {
    const TableGradients batch{TableKeys(spec, keys_), gradients};
    return Must(client.StartPush({&batch, 1}, {.group = group, .steps = 1}));
  };
  for (const uint64_t group : {1, 2}) {
    Must(client_.BeginSteps({group, 0, 2, /*sync=*/true}));
    Must(other->tables.BeginSteps({group, 1, 2, /*sync=*/true}));
  }
  const auto to_leased = push(client_, kLeased, 1);
  const auto to_other = push(client_, kOther, 2);
  Must(client_.SetDate(1));  // Both pushes have arrived by then.
  BeginPass();
  EXPECT_TRUE(FailsWith(to_leased->Wait(), "is leased by a pass"));
  EXPECT_TRUE(FailsWith(other->tables.EndSteps(1), "is leased by a pass"));
  Must(push(other->tables, kOther, 2)->Wait());
  Must(to_other->Wait());
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(1));

  const auto stranded = push(client_, kOther, 2);
  Must(client_.SetDate(1));
  WriteBack();
  pass_.reset();
  EXPECT_TRUE(FailsWith(stranded->Wait(), "incomplete"));
}

TEST_F(Lease, EachCallNeedsItsPhaseAndItsRole) {
  EXPECT_TRUE(FailsWith(held_.Fetch(*pass_), "no lease on table"));
  EXPECT_TRUE(FailsWith(pass_->BeginWriteBack(), "no lease"));
  TableSpec wrong = kLeased;
  wrong.dim = 3;
  EXPECT_TRUE(FailsWith(pass_->Lease({&wrong, 1}, nullptr), "leased", "dim"));
  wrong.name = "absent";
  EXPECT_TRUE(FailsWith(pass_->Lease({&wrong, 1}, nullptr), "no table", "absent"));
  BeginPass();
  EXPECT_TRUE(FailsWith(pass_->Lease({&kLeased, 1}, nullptr), "already"));
  EXPECT_TRUE(FailsWith(HeldRows(kOther, keys_).Fetch(*pass_), "no lease on table", "other"));
  EXPECT_TRUE(FailsWith(held_.WriteBack(*pass_), "not begun its write-back"));
  {
    GpuPassClient peer(client_, 7);
    EXPECT_TRUE(FailsWith(peer.BeginWriteBack(), "another trainer"));
    EXPECT_TRUE(FailsWith(peer.End(), "another trainer"));
  }
  Must(pass_->BeginWriteBack());
  GpuPassClient stranger(client_, 8);
  EXPECT_TRUE(FailsWith(held_.WriteBack(stranger), "no lease"));
  Must(pass_->End());
  EXPECT_TRUE(FailsWith(held_.WriteBack(*pass_), "no lease"));
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(1));
}

TEST_F(Lease, BadRowsAreRefusedByBothEndsAndChangeNothing) {
  BeginPass();
  Must(pass_->BeginWriteBack());
  const size_t last = held_.keys.size() - 1;
  const auto expect_refusal = [&](const HeldRows& bad, const char* complaint) {
    EXPECT_TRUE(FailsWith(bad.WriteBack(*pass_), "leased", complaint));
    const Future<absl::Status> answer;
    client_.servers()[1].Change(
        TableRequest(proto::WriteBackT{.pass_id = 7, .name = "leased"}),
        {Buffer::CopyOf<Key>({&bad.keys[last], 1}),
         Buffer::CopyOf<float>(std::span(bad.rows).subspan(last * bad.width))},
        [answer](const absl::StatusOr<Message>& reply) { answer.Set(reply.status()); });
    EXPECT_TRUE(FailsWith(answer.Wait(), "server 1", "leased", complaint));
  };
  HeldRows bad = held_;
  bad.rows[last * bad.width + 1] = INFINITY;
  expect_refusal(bad, "not finite");
  bad = held_;
  bad.SetTail(last, {.shows = 1, .clicks = -2, .is_admitted = 1, .has_changed = 1});
  expect_refusal(bad, "negative count");
  bad.SetTail(last, {.shows = 1, .clicks = 0, .is_admitted = 2, .has_changed = 1});
  expect_refusal(bad, "is_admitted");
  bad = held_;
  bad.rows.pop_back();
  expect_refusal(bad, "whole rows of 8 floats");
  bad = held_;
  bad.keys[1] = bad.keys[0];
  EXPECT_TRUE(FailsWith(bad.WriteBack(*pass_), "repeated"));
  EXPECT_TRUE(FailsWith(bad.Fetch(*pass_), "repeated"));
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(1));
}

TEST_F(Lease, AKeyThatIsNotAdmittedIsACandidateUnlessItHasARow) {
  HeldRows held(kLeased, {0, 1000});
  Must(pass_->Lease({&kLeased, 1}, nullptr));
  std::ranges::fill(held.rows, 9);
  for (const size_t i : {0, 1}) held.SetTail(i, {.shows = 4, .clicks = 3, .has_changed = 1});
  Must(pass_->BeginWriteBack());
  Must(held.WriteBack(*pass_));
  Must(held.Fetch(*pass_));
  for (const size_t i : {0, 1}) {
    EXPECT_EQ(held.Tail(i).clicks, 3);
    EXPECT_EQ(held.Tail(i).is_admitted, held.keys[i] == 0 ? 1 : 0);
  }
  EXPECT_THAT(Pulled(client_, kLeased, {0, 1000}), testing::ElementsAre(1, 1, 0, 0));
  EXPECT_EQ(InfoOf(client_, kLeased).candidates, 1U);
}

TEST_F(Lease, APassWithNoTablesOrNoKeysNeedsNoServer) {
  holder_->cancellation.Cancel(Refused("any call to a server fails"));
  HeldRows none(kLeased, {});
  Must(pass_->Lease({}, nullptr));
  Must(none.Fetch(*pass_));
  Must(pass_->BeginWriteBack());
  Must(none.WriteBack(*pass_));
  Must(pass_->End());
}

TEST_F(Lease, CountsRowsSinceTheServersStart) {
  Pulled(client_, kLeased, KeyRange(0, 30));
  BeginPass();
  held_.SetTail(0, {});
  WriteBack();
  EXPECT_EQ(InfoOf(client_, kLeased).traffic, (Traffic{30, 100, 100, 99}));
  EXPECT_EQ(InfoOf(client_, kOther).traffic, Traffic{.pushed_rows = 100});
  RestartAll();
  EXPECT_EQ(InfoOf(client_, kLeased).traffic, Traffic());
}

TEST_F(Lease, WaitsForAnotherPassToEndOrItsHolderToBeFoundDead) {
  BeginPass();
  GpuPassClient second(client_, 8);
  auto leased = std::async(std::launch::async, [&] { return second.Lease({&kLeased, 1}, {}); });
  cluster_.world.AwaitLog("is leased by another pass; waiting");
  Must(pass_->End());
  Must(leased.get());

  bystander_->process.frozen = true;
  GpuPassClient third(holder_->tables, 9);
  Must(third.Lease({&kLeased, 1}, nullptr));
  bystander_->process.frozen = false;
  EXPECT_TRUE(FailsWith(held_.Fetch(second), "no lease", "silent"));
}

TEST_F(Lease, AWaitThatFailsLeavesNoTableLeasedOnAnyServer) {
  BeginPass();
  // Server 0 is then free, and grants what server 1 refuses.
  const Future<absl::Status> ended;
  holder_->tables.servers()[0].Change(
      TableRequest(proto::EndLeaseT{.pass_id = 7}), {},
      [ended](const absl::StatusOr<Message>& reply) { ended.Set(reply.status()); });
  Must(ended.Wait());
  const std::vector<TableSpec> both = {kOther, kLeased};
  GpuPassClient second(client_, 8);
  EXPECT_TRUE(FailsWith(second.Lease(both, [] { return Refused("stop"); }), "stop"));
  Must(PushAll(client_, kOther, keys_, -1));
  EXPECT_TRUE(FailsWith(second.Lease(both, nullptr), "server 1", "another pass", "within 33 s"));
  Must(PushAll(client_, kOther, keys_, -1));
}

TEST_F(Lease, AWriteBackThatOneServerRefusesToBeginSpoilsNoOther) {
  BeginPass();
  const Future<absl::Status> answer;
  client_.servers()[1].Read(
      TableRequest(proto::GiveUpLeaseT{.pass_id = 7}), {}, 0,
      [answer](const absl::StatusOr<Message>& reply) { answer.Set(reply.status()); });
  Must(answer.Wait());
  EXPECT_TRUE(FailsWith(pass_->BeginWriteBack(), "server 1", "no lease"));
  pass_.reset();
  Must(PushAll(client_, kLeased, keys_, -1));
}

TEST_F(Lease, ALoadEndsIt) {
  const std::string start = Save(client_, scratch_ / "saves");
  BeginPass();
  WriteBack();
  Must(Load(client_, start));
  EXPECT_TRUE(FailsWith(pass_->End(), "loading a checkpoint"));
  pass_.reset();
  RestartAll();
  Must(PushAll(client_, kLeased, keys_, -4));
  EXPECT_THAT(Pulled(client_, kLeased, keys_), Each(5));
}

TEST_F(Lease, GivingUpDoesNotWaitForAServerThatIsGoneButReachesItLater) {
  BeginPass();
  cluster_.Kill(1);
  pass_.reset();
  Must(cluster_.Start(1));
  GpuPassClient next(client_, 8);
  Must(next.Lease({&kLeased, 1}, nullptr));
}

TEST_F(Lease, GivingUpEndsWhenTheClientIsCancelledAndTheServersAreGone) {
  BeginPass();
  for (size_t server = 0; server < 2; ++server) cluster_.Kill(server);
  holder_->cancellation.Cancel(Refused("the job has failed"));
  auto gone = std::async(std::launch::async, [&] { pass_.reset(); });
  EXPECT_EQ(gone.wait_for(Seconds(10)), std::future_status::ready);
}

enum class Loss { kGivesUp, kIsCancelled, kDisconnects, kFallsSilent };

// The second parameter says whether restarts go by snapshots, or only by the log.
class LostHolder : public Lease, public testing::WithParamInterface<std::tuple<Loss, bool>> {
 protected:
  LostHolder() : Lease(std::get<bool>(GetParam()) ? 1 : 1 << 30) {}
  // A frozen client would never finish closing.
  ~LostHolder() override { holder_->process.frozen = false; }

  // Only silence may take the peer time-out.
  void LoseHolder() {
    Must(holder_->tables.Describe());  // It has then found the restarted servers.
    switch (std::get<Loss>(GetParam())) {
      case Loss::kIsCancelled:
        holder_->cancellation.Cancel(Refused("the job has failed"));
        [[fallthrough]];
      case Loss::kGivesUp:
        return pass_.reset();
      case Loss::kDisconnects:
        return holder_->tables.servers().Close();
      case Loss::kFallsSilent:
        holder_->process.frozen = true;
        // Now they have never heard from it.
        RestartAll();
        return cluster_.world.Elapse(Seconds(33));
    }
  }

  const char* complaint() const {
    return std::array{"gave up", "gave up", "disconnected",
                      "silent"}[static_cast<size_t>(std::get<Loss>(GetParam()))];
  }
};

TEST_P(LostHolder, InMidPassLeavesTheServersAsAtItsStart) {
  const Contents start = ContentsOf(Save(client_, scratch_ / "saves"));
  BeginPass();
  RestartAll();
  EXPECT_TRUE(FailsWith(PushAll(client_, kLeased, keys_, -1), "is leased"));
  LoseHolder();
  GpuPassClient peer(client_, 7);
  EXPECT_TRUE(FailsWith(held_.Fetch(peer), "no lease"));
  RestartAll();
  EXPECT_TRUE(ContentsOf(Save(client_, scratch_ / "saves")) == start);
  Must(PushAll(client_, kLeased, keys_, -1));
}

TEST_P(LostHolder, InTheWriteBackLeavesThemUnusableUntilALoad) {
  const std::string start = Save(client_, scratch_ / "saves");
  BeginPass();
  WriteBack();
  RestartAll();
  EXPECT_TRUE(FailsWith(TrySave(), "writing back"));
  LoseHolder();
  for (int round = 0; round < 2; ++round) {
    std::vector<float> weights(200);
    GpuPassClient peer(client_, 7);
    for (const absl::Status& status :
         {client_.Pull(TableKeys(kLeased, keys_), OnMissing::kZeros, weights),
          PushAll(client_, kOther, keys_, -1), TrySave(), held_.WriteBack(peer),
          HeldRows(kLeased, keys_).Fetch(peer),
          GpuPassClient(client_, 8).Lease({&kOther, 1}, nullptr)}) {
      EXPECT_TRUE(FailsWith(status, "incomplete", "leased", complaint(), "Load a checkpoint"));
    }
    RestartAll();
  }

  // What a job does when it starts again.
  const auto again = cluster_.NewClient();
  Must(again->tables.CreateTable(kLeased));
  EXPECT_EQ(InfoOf(again->tables, kLeased).rows, keys_.size());
  scratch_.Write("saves/probe", "");
  const proto::CheckFolderT check{.folder = scratch_ / "saves", .probe = "probe"};
  Must(again->tables.servers().ReadAll(TableRequest(check)));
  Must(Load(again->tables, start));
  EXPECT_THAT(Pulled(again->tables, kLeased, keys_), Each(1));
  RestartAll();
  Must(PushAll(again->tables, kLeased, keys_, -1));
}

INSTANTIATE_TEST_SUITE_P(Losses, LostHolder,
                         testing::Combine(testing::Values(Loss::kGivesUp, Loss::kIsCancelled,
                                                          Loss::kDisconnects, Loss::kFallsSilent),
                                          testing::Bool()));

}  // namespace
}  // namespace parashard
