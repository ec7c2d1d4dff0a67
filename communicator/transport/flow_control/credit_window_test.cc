#include "communicator/transport/flow_control/credit_window.h"

#include "tests/support/fake_world.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kMiB = 1 << 20;

// Notes what the intake does to its connections, whose routes are their numbers.
struct RecordingSocket final : Socket {
  void Start(SocketEvents) override {}
  void Stop() override {}
  void Send(Frames frames) override {
    const std::string route(frames[0].view());
    const proto::EnvelopeT envelope = Must(Unseal({frames.begin() + 1, frames.end()})).envelope;
    sent.push_back(envelope.kind == proto::Kind::Again ? absl::StrCat(route, ":", envelope.call)
                                                       : envelope.text);
  }
  int sender_connection() const override { return sender; }
  void Disconnect(int connection) override { ended.push_back(connection); }

  int sender = 0;
  std::vector<std::string> sent;
  std::vector<int> ended;
};

class AnIntake : public testing::Test {
 protected:
  // A call that costs `bytes`.
  std::shared_ptr<Credit> Offer(int connection, uint64_t call, size_t bytes,
                                proto::Kind kind = proto::Kind::Request, bool is_invited = false) {
    socket_.sender = connection;
    Opened opened{{.kind = kind, .call = call, .is_invited = is_invited}};
    opened.envelope.reply_bytes = bytes - CallCost(0, 0);
    return intake_.Admit(Buffer::CopyOf(absl::StrCat(connection)), opened);
  }

  std::vector<std::shared_ptr<Credit>> Fill() {
    return {Offer(1, 1, kMiB), Offer(2, 1, kMiB), Offer(3, 1, kMiB), Offer(4, 1, kMiB)};
  }

  std::vector<std::string> Invited() {
    intake_.Invite();
    return std::exchange(socket_.sent, {});
  }

  void Pass(Seconds time) {
    clock_.Advance(time);
    intake_.Tick();
  }

  FakeWorld world_{{}, FakeWorld::Pace::kByHand};
  FakeWorld::Process& process_ = world_.NewProcess();
  ManualClock clock_;
  RecordingSocket socket_;
  CreditWindow intake_{{process_, clock_, process_.files, Timeouts(), nullptr}, socket_, 4 * kMiB};
};

TEST_F(AnIntake, InvitesInTurnWhatItHadNoRoomFor) {
  auto tickets = Fill();
  ASSERT_THAT(tickets, testing::Each(testing::NotNull()));
  for (const auto& [connection, call] : {std::pair{5, 1}, {5, 2}, {5, 1}, {6, 1}}) {
    EXPECT_EQ(Offer(connection, call, kMiB / 2), nullptr);
  }
  EXPECT_THAT(Invited(), IsEmpty());
  tickets.pop_back();
  EXPECT_THAT(Invited(), ElementsAre("5:1", "6:1"));
  EXPECT_EQ(Offer(7, 1, kMiB / 2), nullptr) << "the room is kept for those invited";
  EXPECT_NE(Offer(5, 1, kMiB / 2), nullptr);
  EXPECT_THAT(Invited(), ElementsAre("5:2"));
}

TEST_F(AnIntake, GivesOneConnectionAQuarterAndLetsOthersPassIt) {
  const auto first = Offer(1, 1, kMiB);
  EXPECT_EQ(Offer(1, 2, kMiB), nullptr);
  EXPECT_EQ(Offer(1, 3, 4096), nullptr) << "a connection's calls keep their order";
  EXPECT_NE(Offer(2, 1, kMiB), nullptr);
  EXPECT_THAT(Invited(), IsEmpty());
  first->Free();
  EXPECT_THAT(Invited(), ElementsAre("1:2"));
}

TEST_F(AnIntake, TakesAFewSmallCallsOfEachConnectionEvenWhenFull) {
  auto tickets = Fill();
  size_t taken = 0;
  while (tickets.emplace_back(Offer(5, taken, 4096)) != nullptr) ++taken;
  EXPECT_EQ(taken * 4096, CreditWindow::kOwnRoom);
}

TEST_F(AnIntake, TakesACallLargerThanItsRoomAloneAndRefusesOneOverTheLimit) {
  auto other = Offer(1, 1, kMiB);
  Offer(2, 1, 100 * kMiB, proto::Kind::Reminder);
  EXPECT_EQ(Offer(3, 1, kMiB), nullptr) << "or the large one would never get its turn";
  other.reset();
  EXPECT_THAT(Invited(), ElementsAre("2:1"));
  EXPECT_EQ(Offer(4, 1, 2 * kMaxMessageBytes), nullptr);
  EXPECT_THAT(Invited(), ElementsAre(testing::HasSubstr("is over the limit of 1 GiB")));
}

TEST_F(AnIntake, AnUnusedInvitationLapsesButALateCallStillGetsIn) {
  Offer(1, 1, 4 * kMiB, proto::Kind::Reminder);
  Offer(2, 1, 4 * kMiB, proto::Kind::Reminder);
  Pass(Seconds(9));
  EXPECT_THAT(Invited(), ElementsAre("1:1"));
  Pass(Seconds(1));
  EXPECT_THAT(Invited(), ElementsAre("2:1"));
  EXPECT_NE(Offer(1, 1, 4 * kMiB, proto::Kind::Request, /*is_invited=*/true), nullptr);
}

TEST_F(AnIntake, TwoSlowCallsLargerThanTheRoomDoNotTurnEachOtherAway) {
  Offer(1, 1, 5 * kMiB, proto::Kind::Reminder);
  Offer(2, 1, 5 * kMiB, proto::Kind::Reminder);
  Pass(Seconds(10));
  EXPECT_THAT(Invited(), ElementsAre("1:1", "2:1"));
  const auto first = Offer(1, 1, 5 * kMiB, proto::Kind::Request, /*is_invited=*/true);
  EXPECT_NE(first, nullptr);
  Pass(Seconds(10));
  EXPECT_EQ(Offer(2, 1, 5 * kMiB, proto::Kind::Request, /*is_invited=*/true), nullptr)
      << "the first is still at work";
}

TEST_F(AnIntake, AfterALapseAConnectionsOtherCallsWaitUntilItIsHeardFrom) {
  for (const uint64_t call : {1, 2}) Offer(1, call, kMiB, proto::Kind::Reminder);
  Pass(Seconds(10));
  EXPECT_THAT(Invited(), ElementsAre("1:1"));
  EXPECT_NE(Offer(1, 1, kMiB, proto::Kind::Request, /*is_invited=*/true), nullptr);
  EXPECT_THAT(Invited(), ElementsAre("1:2"));
}

TEST_F(AnIntake, DoesNotInviteACallThatItHasOrHasInvited) {
  const auto open = Offer(1, 1, kMiB / 4);
  for (const uint64_t call : {1, 2, 2}) Offer(1, call, kMiB / 4, proto::Kind::Reminder);
  EXPECT_THAT(Invited(), ElementsAre("1:2"));
}

TEST_F(AnIntake, TakesRoomBackAtOnceFromThoseWhoDeclineOrAreGone) {
  for (const int connection : {1, 2, 3, 4}) Offer(connection, 1, 4 * kMiB, proto::Kind::Reminder);
  intake_.Decline(Buffer::CopyOf("1"), 1);
  intake_.Forget(3);
  intake_.Forget(2);
  EXPECT_THAT(Invited(), ElementsAre("1:1", "2:1", "4:1"));
}

TEST_F(AnIntake, EndsAConnectionThatReadsNoRepliesAndSoonerIfOthersWait) {
  const auto tickets = Fill();
  tickets[0]->Answer(true, kMiB);
  Pass(Seconds(29));
  EXPECT_THAT(socket_.ended, IsEmpty());
  Pass(Seconds(1));
  EXPECT_THAT(socket_.ended, ElementsAre(1));
  Offer(5, 1, 2 * kMiB);
  tickets[0]->Free();
  tickets[1]->Answer(true, kMiB);
  Pass(Seconds(10));
  EXPECT_THAT(socket_.ended, ElementsAre(1, 2));
}

TEST_F(AnIntake, OnceClosedItIsIdleWhenAllIsSentOrParked) {
  auto tickets = Fill();
  intake_.Close();
  tickets.resize(1);
  EXPECT_EQ(Offer(5, 1, 4096), nullptr);
  EXPECT_FALSE(intake_.is_idle());
  tickets[0]->Free();
  EXPECT_TRUE(intake_.is_idle());
}

}  // namespace
}  // namespace parashard
