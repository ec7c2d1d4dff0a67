#include <numeric>

#include "common/concurrency/work_queue.h"
#include "communicator/transport/calls/channel.h"
#include "communicator/transport/calls/listener.h"
#include "communicator/transport/zmq/zmq_network.h"
#include "tests/support/fake_world.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr proto::Service kService = proto::Service::Rpc;

// Hands each request to the test.
struct Inbox final : Service {
  Inbox(const Runtime& runtime, const Endpoint& endpoint)
      : listener(Must(Listener::Bind(runtime, endpoint))) {
    listener->Start({{kService, this}});
  }
  ~Inbox() override { listener->Stop(); }

  void Handle(Request request) override { requests.Push(std::move(request)); }
  void Tick() override {}

  Message Echo() {
    const Request request = *requests.Pop();
    request.responder.Reply(request.message);
    return request.message;
  }

  WorkQueue<Request> requests;
  std::unique_ptr<Listener> listener;
};

Message Saying(std::string_view text) { return {Buffer::CopyOf(text)}; }

TEST(OrderedCalls, ArriveOnceAndInOrderWhateverTheNetworkDoes) {
  FakeWorld world({.drop = 0.2, .repeat = 0.2, .delay = 0.3, .seed = 1});
  Inbox server(world.NewProcess().runtime, {"server", 1});
  Channel channel(world.NewProcess().runtime, "server", {"server", 1}, {.is_ordered = true});
  std::vector<Future<absl::StatusOr<Message>>> replies(300);
  for (size_t i = 0; i < replies.size(); ++i) {
    replies[i] = channel.Start(kService, Saying(absl::StrCat(i)));
  }
  for (size_t i = 0; i < replies.size(); ++i)
    ASSERT_EQ(server.Echo().header.view(), absl::StrCat(i));
  for (size_t i = 0; i < replies.size(); ++i) {
    EXPECT_EQ(Must(replies[i].Wait()).header.view(), absl::StrCat(i));
  }
  world.Elapse(Seconds(10));
  channel.Start(kService, Saying("last"));
  EXPECT_EQ(server.Echo().header.view(), "last");
  EXPECT_GT(world.faults_injected(), 100U);
}

class TwoProcesses : public testing::Test {
 protected:
  TwoProcesses() {
    const auto first = channel_.Start(kService, {});
    server_.Echo();
    Must(first.Wait());
  }

  FakeWorld world_;
  FakeWorld::Process& client_ = world_.NewProcess();
  Inbox server_{world_.NewProcess().runtime, {"server", 1}};
  Channel channel_{client_.runtime, "server", {"server", 1}, {.is_ordered = true}};
};

TEST_F(TwoProcesses, ACallThatIsLostAndCancelledHoldsUpNoOther) {
  client_.frozen = true;
  channel_.Cancel(channel_.Call(kService, Saying("lost"), [](const auto&) {}),
                  absl::CancelledError());
  client_.frozen = false;
  channel_.Start(kService, Saying("next"));
  EXPECT_EQ(server_.Echo().header.view(), "next");
}

TEST_F(TwoProcesses, AClientThatThawsIsToldOfItsLostReplyAndRunsNothingTwice) {
  const auto reply = channel_.Start(kService, Saying("once"));
  const Request request = *server_.requests.Pop();
  client_.frozen = true;
  world_.Elapse(2 * world_.timeouts.peer);
  request.responder.Reply(Message());
  client_.frozen = false;
  EXPECT_TRUE(FailsWith(reply.Wait(), "its answer is lost"));
  channel_.Start(kService, Saying("next"));
  EXPECT_EQ(server_.Echo().header.view(), "next");
}

TEST_F(TwoProcesses, AReplyIsKeptOnlyUntilItsCallerHasIt) {
  const auto reply = channel_.Start(kService, {});
  const auto memory = std::make_shared<uint64_t>();
  server_.requests.Pop()->responder.Reply(Message{Buffer(memory, memory.get(), 8)});
  Must(reply.Wait());
  world_.Elapse(3 * world_.timeouts.heartbeat());
  EXPECT_EQ(memory.use_count(), 1);
}

// The real network, but it counts the bytes of cross-process copies, and can forbid them as a
// kernel might.
class WatchedNetwork final : public Network {
 public:
  absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) override {
    BoundSocket bound = Must(real_->Bind(endpoint));
    bound.socket = std::make_unique<Watched>(*this, std::move(bound.socket));
    return bound;
  }
  absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                  const LocalAddress& local_address) override {
    return std::make_unique<Watched>(*this, Must(real_->Connect(endpoint, local_address)));
  }
  std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) override {
    return real_->StartTimer(std::move(on_tick));
  }
  Network& Encrypted() override { return *this; }

  std::function<bool(size_t bytes)> allows = [](size_t) { return true; };
  std::atomic<size_t> copied{0};
  SteadyClock clock;
  PosixFileSystem files;
  Runtime runtime{*this, clock, files, Timeouts(), [](std::string_view) {}};

 private:
  struct Watched final : Socket {
    Watched(WatchedNetwork& network, std::unique_ptr<Socket> real)
        : network(network), real(std::move(real)) {}
    void Start(SocketEvents events) override { real->Start(std::move(events)); }
    void Stop() override { real->Stop(); }
    void Send(Frames frames) override { real->Send(std::move(frames)); }
    bool is_sender_local() const override { return real->is_sender_local(); }
    bool ReadSender(uint64_t address, const Buffer& into) override {
      if (!network.allows(into.size()) || !real->ReadSender(address, into)) return false;
      network.copied += into.size();
      return true;
    }

    WatchedNetwork& network;
    std::unique_ptr<Socket> real;
  };

  const std::unique_ptr<Network> real_ = Must(StartZmqNetwork({"secret"}));
};

class ArrayReferences : public testing::Test {
 protected:
  ArrayReferences() {
    std::iota(large_.As<uint8_t>().begin(), large_.As<uint8_t>().end(), 0);
    const auto first = channel_.Start(kService, {});
    server_.Echo();
    Must(first.Wait());
  }

  void ExpectEcho() {
    const auto reply = channel_.Start(kService, {{}, {Buffer::CopyOf("small"), large_}});
    server_.Echo();
    const Frames arrays = Must(reply.Wait()).arrays;
    ASSERT_EQ(arrays.size(), 2U);
    EXPECT_EQ(arrays[0].view(), "small");
    EXPECT_TRUE(arrays[1].view() == large_.view());
  }

  const Buffer large_ = Buffer::Allocate(3'000'001);
  WatchedNetwork client_side_, server_side_;
  Inbox server_{server_side_.runtime, {"127.0.0.1", 0}};
  Channel channel_{
      client_side_.runtime, "server", server_.listener->endpoint(), {.is_ordered = true}};
};

TEST_F(ArrayReferences, CarryLargeArraysBothWays) {
  ExpectEcho();
  EXPECT_GE(client_side_.copied, large_.size());
  EXPECT_GE(server_side_.copied, large_.size());
}

TEST_F(ArrayReferences, FallBackToTheSocketIfTheServerMayNotCopy) {
  int attempts = 0;
  server_side_.allows = [&](size_t) { return ++attempts < 0; };
  ExpectEcho();
  ExpectEcho();
  EXPECT_EQ(attempts, 1);
}

TEST_F(ArrayReferences, FallBackToTheSocketIfTheClientMayNotCopy) {
  int attempts = 0;
  client_side_.allows = [&](size_t) { return ++attempts < 0; };
  ExpectEcho();
  ExpectEcho();
  EXPECT_EQ(attempts, 1);
}

TEST(AnArrayReference, ThatIsLargerThanItsSendersMemoryIsNotAllocated) {
  struct Sender final : Socket {
    void Start(SocketEvents) override {}
    void Stop() override {}
    void Send(Frames) override {}
    bool ReadSender(uint64_t address, const Buffer& into) override {
      EXPECT_LE(into.size(), 8U);
      return address == 0;
    }
  } sender;
  for (const uint64_t size : {uint64_t{1} << 30, uint64_t{1} << 50, ~uint64_t{0}}) {
    ReceivedMessage opened{{.references = {proto::ArrayReference(64, size, 0)}},
                           {.arrays = Frames(1)}};
    EXPECT_FALSE(CopyReferencedArrays(sender, opened));
  }
}

TEST_F(ArrayReferences, AreInvalidIfTheCallIsCancelledWhileTheyAreRead) {
  const Future<absl::Status> read;
  server_side_.allows = [&](size_t bytes) {
    if (bytes != large_.size()) return true;
    channel_.CancelAll(absl::CancelledError());
    read.Set(absl::OkStatus());
    return true;
  };
  channel_.Start(kService, {Buffer::CopyOf("given up"), {large_}});
  Must(read.Wait());
  channel_.Start(kService, Saying("next"));
  EXPECT_EQ(server_.Echo().header.view(), "next");
}

}  // namespace
}  // namespace parashard
