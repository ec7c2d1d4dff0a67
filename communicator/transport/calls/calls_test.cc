#include <filesystem>

#include "common/concurrency/work_queue.h"
#include "common/flat.h"
#include "communicator/transport/calls/channel.h"
#include "communicator/transport/calls/listener.h"
#include "communicator/transport/security/secret.h"
#include "communicator/transport/zmq/zmq_network.h"
#include "tests/support/fakes.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"
#include "zmq.hpp"

namespace parashard {
namespace {

constexpr proto::Service kService = proto::Service::Tables;

struct Host {
  explicit Host(const NetworkSettings& settings) : network(Must(StartZmqNetwork(settings))) {}

  std::unique_ptr<Network> network;
  SteadyClock clock;
  PosixFileSystem files;
  Runtime runtime{*network, clock, files, Timeouts(), [](std::string_view) {}};
};

// Sends back what it gets, unless the header says "ignore".
struct EchoServer final : Service {
  explicit EchoServer(const NetworkSettings& settings, const Endpoint& endpoint = {"127.0.0.1", 0})
      : host(settings), listener(Must(Listener::Bind(host.runtime, endpoint))) {
    listener->Start({{kService, this}});
  }
  ~EchoServer() override { listener->Stop(); }

  void Handle(Request request) override {
    ++requests;
    if (request.message.header.view() != "ignore") request.responder.Reply(request.message);
  }
  void Tick() override {}

  std::atomic<int> requests{0};
  Host host;
  std::unique_ptr<Listener> listener;
};

absl::StatusOr<Message> CallOnce(const NetworkSettings& settings, const Endpoint& endpoint,
                                 const Message& request = {}) {
  const Host host(settings);
  return Channel(host.runtime, "server 0", endpoint).CallAndWait(kService, request);
}

class EveryMode : public testing::TestWithParam<std::tuple<Security, bool>> {
 protected:
  const NetworkSettings settings_{"secret", std::get<0>(GetParam()), std::get<1>(GetParam())};
  EchoServer server_{settings_};
};

TEST_P(EveryMode, CarriesFramesOfEverySizeWholeAndAligned) {
  Message request{Buffer::CopyOf("header")};
  for (const size_t size : {0, 1, 33, 2047, 2049, 3001, 20'001, 5 << 20}) {
    request.arrays.push_back(Buffer::CopyOf(std::string(size, static_cast<char>('a' + size % 26))));
  }
  const Message reply = Must(CallOnce(settings_, server_.listener->endpoint(), request));
  ASSERT_EQ(reply.arrays.size(), request.arrays.size());
  for (size_t i = 0; i < reply.arrays.size(); ++i) {
    EXPECT_TRUE(reply.arrays[i].view() == request.arrays[i].view()) << i;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(reply.arrays[i].data()) % 8, 0U) << i;
  }
}

TEST_P(EveryMode, RefusesAnotherSecretOrMode) {
  NetworkSettings other = settings_;
  other.secret = "another";
  EXPECT_TRUE(FailsWith(CallOnce(other, server_.listener->endpoint()),
                        "server 0 (127.0.0.1:", "another secret"));
  other = settings_;
  other.security = other.security == Security::kTrusted ? Security::kEncrypted : Security::kTrusted;
  EXPECT_TRUE(FailsWith(CallOnce(other, server_.listener->endpoint()), "PARASHARD_SECURITY"));
  EXPECT_EQ(server_.requests, 0);
}

TEST_P(EveryMode, ServesManyThreadsOnOneChannel) {
  const Host host(settings_);
  Channel channel(host.runtime, "server 0", server_.listener->endpoint());
  const auto matched = InParallel(4, [&](uint32_t thread) {
    int count = 0;
    for (int i = 0; i < 300; ++i) {
      const std::string text = absl::StrCat(thread, ":", i);
      count +=
          Must(channel.CallAndWait(kService, {Buffer::CopyOf(text)})).header.view() == text ? 1 : 0;
    }
    return count;
  });
  EXPECT_THAT(matched, testing::Each(300));
}

INSTANTIATE_TEST_SUITE_P(All, EveryMode,
                         testing::Combine(testing::Values(Security::kEncrypted, Security::kTrusted),
                                          testing::Bool()));

const NetworkSettings kSettings{"secret"};

TEST(Security, TheServersPublicKeyAloneAdmitsNoOne) {
  const EchoServer server(kSettings);
  const Credentials stranger = Credentials::Derive("another");
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::curve_serverkey,
             zmq::buffer(Credentials::Derive("secret").server_public));
  socket.set(zmq::sockopt::curve_publickey, zmq::buffer(stranger.client_public));
  socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(stranger.client_private));
  ASSERT_EQ(zmq_socket_monitor(socket.handle(), "inproc://events",
                               ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH),
            0);
  zmq::socket_t events(context, zmq::socket_type::pair);
  events.connect("inproc://events");
  socket.connect("tcp://" + server.listener->endpoint().ToString());
  zmq::message_t event;
  ASSERT_TRUE(events.recv(event));
  EXPECT_EQ(Buffer::CopyOf(event.to_string_view()).As<uint16_t>()[0],
            ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
  zmq_socket_monitor(socket.handle(), nullptr, 0);
}

TEST(Network, TheLocalAddressIsAPrivateSocketThatGoesWithItsServer) {
  const Host host(kSettings);
  BoundSocket bound = Must(host.network->Bind({"127.0.0.1", 0}));
  const std::filesystem::path path = bound.local_address.address;
  EXPECT_EQ(std::filesystem::status(path.parent_path()).permissions(),
            std::filesystem::perms::owner_all);
  WorkQueue<Frames> received;
  bound.socket->Start({.on_message = [&](Frames frames) { received.Push(std::move(frames)); }});
  // The TCP port is that of another socket, so only the local address can deliver this.
  const BoundSocket decoy = Must(host.network->Bind({"127.0.0.1", 0}));
  const auto client = Must(host.network->Connect(decoy.endpoint, bound.local_address));
  client->Send({Buffer::CopyOf("hello")});
  EXPECT_EQ(received.Pop()->back().view(), "hello");
  bound.socket.reset();
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(Network, ReportsABusyPortWithItsAddress) {
  const EchoServer server(kSettings);
  const Endpoint& endpoint = server.listener->endpoint();
  EXPECT_TRUE(FailsWith(Host(kSettings).network->Bind(endpoint), endpoint.ToString(), "in use"));
}

TEST(Network, TakesAHostName) {
  const EchoServer server(kSettings, {"localhost", 0});
  EXPECT_EQ(
      Must(CallOnce(kSettings, server.listener->endpoint(), {Buffer::CopyOf("hi")})).header.view(),
      "hi");
}

TEST(Listener, OutlastsGarbageAndTellsAnotherVersionSo) {
  const EchoServer server(kSettings);
  const Host host(kSettings);
  WorkQueue<Frames> received;
  const auto socket = Must(host.network->Connect(server.listener->endpoint(), {}));
  socket->Start({.on_message = [&](Frames frames) { received.Push(std::move(frames)); }});
  socket->Send({Buffer()});
  socket->Send({Buffer::CopyOf(std::string(100, '\xff')), Buffer::CopyOf("x")});
  socket->Send({Pack(proto::EnvelopeT{.version = 99, .call = 7})});
  const proto::EnvelopeT reply = Must(DecodeMessage(*received.Pop())).envelope;
  EXPECT_EQ(reply.call, 7U);
  EXPECT_EQ(reply.text,
            absl::StrCat("this server speaks protocol version ", kProtocolVersion, ", not 99"));
  EXPECT_EQ(server.requests, 0);
}

TEST(Listener, ReadsMetricsForStatusOffTheThreadThatAnswersHeartbeats) {
  const Host server(kSettings);
  const Future<absl::Status> collecting;
  const Future<absl::Status> released;
  server.runtime.metrics->SetCollector("slow", [=] {
    collecting.Set(absl::OkStatus());
    released.Wait().IgnoreError();
    return CollectedMetrics();
  });
  const auto listener = Must(Listener::Bind(server.runtime, {"127.0.0.1", 0}));
  listener->EnableFlowControl(1 << 20, NewThreadExecutor());
  listener->Start({});

  const Host client(kSettings);
  WorkQueue<Frames> pongs;
  const auto socket = Must(client.network->Connect(listener->endpoint(), {}));
  socket->Start({.on_message = [&](Frames frames) { pongs.Push(std::move(frames)); }});
  socket->Send(EncodeMessage({.kind = proto::Kind::Ping, .wants_status = true}));
  Must(collecting.Wait());
  socket->Send(EncodeMessage({.kind = proto::Kind::Ping}));
  EXPECT_EQ(Must(DecodeMessage(*pongs.Pop())).message.header.size(), 0U);
  released.Set(absl::OkStatus());
  EXPECT_THAT(Must(DecodeMessage(*pongs.Pop())).message.header.view(),
              testing::HasSubstr("server_open_requests"));
}

TEST(Channel, NamesTheVersionOfAServerThatSpeaksAnother) {
  const Host host(kSettings);
  const BoundSocket bound = Must(host.network->Bind({"127.0.0.1", 0}));
  bound.socket->Start({.on_message = [&](const Frames& frames) {
    bound.socket->Send({frames[0], Pack(proto::EnvelopeT{.version = 99})});
  }});
  EXPECT_TRUE(FailsWith(CallOnce(kSettings, bound.endpoint), "speaks protocol version 99"));
  bound.socket->Stop();
}

TEST(Channel, ADeadlineOrAnOversizedFrameFailsOnlyItsOwnCall) {
  const EchoServer server(kSettings);
  Channel channel(server.host.runtime, "server 3", server.listener->endpoint());
  EXPECT_TRUE(FailsWith(channel.CallAndWait(kService, {Buffer::CopyOf("ignore")}, Seconds(0.1)),
                        "server 3", "did not answer within 0.1 s"));
  EXPECT_TRUE(FailsWith(channel.CallAndWait(kService, {Buffer::Allocate(kMaxFrameBytes + 1)}),
                        "over the limit"));
  EXPECT_TRUE(FailsWith(channel.CallAndWait(proto::Service::Coordinator, {}), "no such service"));
  Must(channel.CallAndWait(kService, {}));
}

TEST(Channel, NamesItsPeerOnceWhateverAnErrorSays) {
  const EchoServer server(kSettings);
  Channel channel(server.host.runtime, "server 3", server.listener->endpoint());
  const absl::Status own =
      channel.CallAndWait(kService, {Buffer::CopyOf("ignore")}, Seconds(0.01)).status();
  EXPECT_EQ(channel.Named(own), own);
  const absl::Status named = channel.Named(Invalid(channel.peer()));
  EXPECT_EQ(named.message(), channel.peer() + ": " + channel.peer());
  EXPECT_EQ(channel.Named(named), named);
}

TEST(Endpoint, Parses) {
  EXPECT_EQ(Must(Endpoint::Parse(" ps-0.jobs:6000 ")), (Endpoint{"ps-0.jobs", 6000}));
  EXPECT_EQ(Must(Endpoint::Parse("[::1]:0")).ToString(), "[::1]:0");
  EXPECT_TRUE(FailsWith(Endpoint::Parse("::1:80"), "brackets"));
  for (const char* bad : {"host", ":80", "host:", "host:65536", "host:-1", "tcp://host:80"}) {
    EXPECT_TRUE(FailsWith(Endpoint::Parse(bad), bad));
  }
}

TEST(Secret, RacingFirstRunsAgreeOnOnePrivateFile) {
  const ScratchFolder home;
  const auto secrets = InParallel(
      8, [&](uint32_t) { return Must(LoadSecret(VariablesOf({{"HOME", home.path()}}))); });
  EXPECT_EQ(secrets[0].size(), 64U);
  EXPECT_THAT(secrets, testing::Each(secrets[0]));
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(home / ".config/parashard/secret").permissions(),
            perms::owner_read | perms::owner_write);
}

TEST(Settings, ComeFromVariablesThatAreNamedWhenWrong) {
  const ScratchFolder folder;
  EXPECT_EQ(
      Must(LoadSecret(VariablesOf({{"PARASHARD_SECRET_FILE", folder.Write("s", "abc\r\n")}}))),
      "abc");
  EXPECT_TRUE(FailsWith(LoadSecret(VariablesOf({{"PARASHARD_SECRET_FILE", folder / "none"}})),
                        "PARASHARD_SECRET_FILE", "none"));
  EXPECT_TRUE(
      FailsWith(NetworkSettings::FromVariables(VariablesOf({{"PARASHARD_SECURITY", "off"}})),
                "PARASHARD_SECURITY"));
  EXPECT_TRUE(FailsWith(Timeouts::FromVariables(VariablesOf({{"PARASHARD_PEER_TIMEOUT", "nan"}})),
                        "PARASHARD_PEER_TIMEOUT"));
  EXPECT_EQ(
      Must(Timeouts::FromVariables(VariablesOf({{"PARASHARD_RECOVERY_TIMEOUT", "2.5"}}))).start,
      Seconds(2.5));
}

}  // namespace
}  // namespace parashard
