#include "communicator/transport/flow_control/credit_window.h"

#include "communicator/transport/flow_control/credit_sender.h"
#include "tests/support/fake_world.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kMiB = 1 << 20;

// Records what the window does to its connections, whose routes are their numbers.
struct RecordingSocket final : Socket {
  void Start(SocketEvents) override {}
  void Stop() override {}
  void Send(Frames frames) override {
    const std::string route(frames[0].view());
    const proto::EnvelopeT envelope =
        Must(DecodeMessage({frames.begin() + 1, frames.end()})).envelope;
    sent.push_back(envelope.kind == proto::Kind::Grant ? absl::StrCat(route, ":", envelope.call)
                                                       : envelope.text);
  }
  int sender_connection() const override { return sender; }
  void Disconnect(int connection) override { ended.push_back(connection); }

  int sender = 0;
  std::vector<std::string> sent;
  std::vector<int> ended;
};

class ACreditWindow : public testing::Test {
 protected:
  // A call that costs `bytes`.
  std::shared_ptr<Credit> Offer(int connection, uint64_t call, size_t bytes,
                                proto::Kind kind = proto::Kind::Request, bool has_grant = false) {
    socket_.sender = connection;
    ReceivedMessage opened{{.kind = kind, .call = call, .has_grant = has_grant}};
    opened.envelope.reply_bytes = bytes - CallCost(0, 0);
    return window_.Admit(Buffer::CopyOf(absl::StrCat(connection)), opened);
  }

  std::vector<std::shared_ptr<Credit>> Fill() {
    return {Offer(1, 1, kMiB), Offer(2, 1, kMiB), Offer(3, 1, kMiB), Offer(4, 1, kMiB)};
  }

  std::vector<std::string> Granted() {
    window_.SendGrants();
    return std::exchange(socket_.sent, {});
  }

  void Advance(Seconds time) {
    clock_.Advance(time);
    window_.Tick();
  }

  FakeWorld world_{{}, FakeWorld::Stepping::kManual};
  FakeWorld::Process& process_ = world_.NewProcess();
  ManualClock clock_;
  RecordingSocket socket_;
  CreditWindow window_{{process_, clock_, process_.files, Timeouts(), nullptr}, socket_, 4 * kMiB};
};

TEST_F(ACreditWindow, GrantsAConnectionItsCallsInTheirOrder) {
  auto credits = Fill();
  for (const uint64_t call : {3, 1, 2}) Offer(5, call, kMiB / 4, proto::Kind::CreditRequest);
  credits.clear();
  EXPECT_THAT(Granted(), ElementsAre("5:1", "5:2", "5:3"));
}

TEST(ACreditSender, DeclinesOnceAGrantThatOvertakesAnEarlierCall) {
  CreditSender sender;
  sender.set_initial_credit(1);
  for (const uint64_t call : {1, 2, 3, 4}) {
    sender.Add(call, kMiB);
    ASSERT_TRUE(sender.Next()->needs_grant);
  }
  EXPECT_THAT(sender.OnGrant(3), ElementsAre(1, 2, 3));
  EXPECT_THAT(sender.OnGrant(4), ElementsAre(4));
  EXPECT_THAT(sender.OnGrant(1), IsEmpty());
  EXPECT_THAT(sender.OnGrant(3), IsEmpty()) << "the grant for call 2 may have been lost";
}

TEST_F(ACreditWindow, GrantsRoundRobinWhatDidNotFit) {
  auto credits = Fill();
  ASSERT_THAT(credits, testing::Each(testing::NotNull()));
  for (const auto& [connection, call] : {std::pair{5, 1}, {5, 2}, {5, 1}, {6, 1}}) {
    EXPECT_EQ(Offer(connection, call, kMiB / 2), nullptr);
  }
  EXPECT_THAT(Granted(), IsEmpty());
  credits.pop_back();
  EXPECT_THAT(Granted(), ElementsAre("5:1", "6:1"));
  EXPECT_EQ(Offer(7, 1, kMiB / 2), nullptr) << "the credit is kept for the calls that have a grant";
  EXPECT_NE(Offer(5, 1, kMiB / 2), nullptr);
  EXPECT_THAT(Granted(), ElementsAre("5:2"));
}

TEST_F(ACreditWindow, GivesOneConnectionAQuarterAndLetsOthersOvertakeIt) {
  const auto first = Offer(1, 1, kMiB);
  EXPECT_EQ(Offer(1, 2, kMiB), nullptr);
  EXPECT_EQ(Offer(1, 3, 4096), nullptr) << "a connection's calls keep their order";
  EXPECT_NE(Offer(2, 1, kMiB), nullptr);
  EXPECT_THAT(Granted(), IsEmpty());
  first->Release();
  EXPECT_THAT(Granted(), ElementsAre("1:2"));
}

TEST_F(ACreditWindow, TakesAFewSmallCallsOfEachConnectionEvenWhenFull) {
  auto credits = Fill();
  size_t taken = 0;
  while (credits.emplace_back(Offer(5, taken, 4096)) != nullptr) ++taken;
  EXPECT_EQ(taken * 4096, CreditWindow::kReservedBytes);
}

TEST_F(ACreditWindow, TakesACallLargerThanTheWindowAloneAndRefusesOneOverTheLimit) {
  auto other = Offer(1, 1, kMiB);
  Offer(2, 1, 100 * kMiB, proto::Kind::CreditRequest);
  EXPECT_EQ(Offer(3, 1, kMiB), nullptr) << "or the large one would never get its turn";
  other.reset();
  EXPECT_THAT(Granted(), ElementsAre("2:1"));
  EXPECT_EQ(Offer(4, 1, 2 * kMaxMessageBytes), nullptr);
  EXPECT_THAT(Granted(), ElementsAre(testing::HasSubstr("is over the limit of 1 GiB")));
}

TEST_F(ACreditWindow, AnUnusedGrantExpiresButALateCallIsStillAdmitted) {
  Offer(1, 1, 4 * kMiB, proto::Kind::CreditRequest);
  Offer(2, 1, 4 * kMiB, proto::Kind::CreditRequest);
  Advance(Seconds(9));
  EXPECT_THAT(Granted(), ElementsAre("1:1"));
  Advance(Seconds(1));
  EXPECT_THAT(Granted(), ElementsAre("2:1"));
  EXPECT_NE(Offer(1, 1, 4 * kMiB, proto::Kind::Request, /*has_grant=*/true), nullptr);
}

TEST_F(ACreditWindow, TwoSlowCallsLargerThanTheWindowDoNotStarveEachOther) {
  Offer(1, 1, 5 * kMiB, proto::Kind::CreditRequest);
  Offer(2, 1, 5 * kMiB, proto::Kind::CreditRequest);
  Advance(Seconds(10));
  EXPECT_THAT(Granted(), ElementsAre("1:1", "2:1"));
  const auto first = Offer(1, 1, 5 * kMiB, proto::Kind::Request, /*has_grant=*/true);
  EXPECT_NE(first, nullptr);
  Advance(Seconds(10));
  EXPECT_EQ(Offer(2, 1, 5 * kMiB, proto::Kind::Request, /*has_grant=*/true), nullptr)
      << "the first is still at work";
}

TEST_F(ACreditWindow, AfterAGrantExpiresAConnectionsOtherCallsWaitUntilItIsHeardFrom) {
  for (const uint64_t call : {1, 2}) Offer(1, call, kMiB, proto::Kind::CreditRequest);
  Advance(Seconds(10));
  EXPECT_THAT(Granted(), ElementsAre("1:1"));
  EXPECT_NE(Offer(1, 1, kMiB, proto::Kind::Request, /*has_grant=*/true), nullptr);
  EXPECT_THAT(Granted(), ElementsAre("1:2"));
}

TEST_F(ACreditWindow, GrantsNothingForACallThatIsOpenOrHasAGrant) {
  const auto open = Offer(1, 1, kMiB / 4);
  for (const uint64_t call : {1, 2, 2}) Offer(1, call, kMiB / 4, proto::Kind::CreditRequest);
  EXPECT_THAT(Granted(), ElementsAre("1:2"));
}

TEST_F(ACreditWindow, TakesCreditBackAtOnceFromClientsThatDeclineOrAreGone) {
  for (const int connection : {1, 2, 3, 4})
    Offer(connection, 1, 4 * kMiB, proto::Kind::CreditRequest);
  window_.Decline(Buffer::CopyOf("1"), 1);
  window_.Forget(3);
  window_.Forget(2);
  EXPECT_THAT(Granted(), ElementsAre("1:1", "2:1", "4:1"));
}

TEST_F(ACreditWindow, EndsAConnectionThatReadsNoRepliesAndSoonerIfOthersWait) {
  const auto credits = Fill();
  credits[0]->Answer(true, kMiB);
  Advance(Seconds(29));
  EXPECT_THAT(socket_.ended, IsEmpty());
  Advance(Seconds(1));
  EXPECT_THAT(socket_.ended, ElementsAre(1));
  Offer(5, 1, 2 * kMiB);
  credits[0]->Release();
  credits[1]->Answer(true, kMiB);
  Advance(Seconds(10));
  EXPECT_THAT(socket_.ended, ElementsAre(1, 2));
}

TEST_F(ACreditWindow, OnceClosedItIsIdleWhenAllCreditIsReleased) {
  auto credits = Fill();
  window_.Close();
  credits.resize(1);
  EXPECT_EQ(Offer(5, 1, 4096), nullptr);
  EXPECT_FALSE(window_.is_idle());
  credits[0]->Release();
  EXPECT_TRUE(window_.is_idle());
}

}  // namespace
}  // namespace parashard
