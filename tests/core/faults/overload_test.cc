// `parashard serve` among peers that send nonsense, send too much, or do not read.

#include <sys/socket.h>

#include <deque>

#include "common/flat.h"
#include "communicator/client/servers.h"
#include "communicator/transport/security/secret.h"
#include "communicator/transport/zmq/zmq_network.h"
#include "tests/support/cluster/server_process.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/fakes.h"
#include "tests/support/in_parallel.h"
#include "zmq.hpp"

namespace parashard {
namespace {

constexpr uint64_t kMiB = 1 << 20;
// A gradient of -1 adds 1.
const TableSpec kWide{"wide", 1024, {.lr = 1}};

// A TCP connection, on which a test speaks ZeroMQ's protocol (RFC 23) or something else.
class Wire {
 public:
  explicit Wire(const Endpoint& server) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    SocketAddress address = Must(SocketAddress::Of(server));
    EXPECT_EQ(connect(socket_.get(), address.get(), address.size), 0);
  }

  // False once the server has closed the connection.
  bool Send(std::string_view bytes) const {
    return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  void Greet(std::string mechanism) const {
    mechanism.resize(52);
    Send(std::string("\xff\0\0\0\0\0\0\0\0\x7f\x03\x01", 12) + mechanism);
  }

  // `flags` are 4 for a command, and 1 if another frame follows.
  bool BeginFrame(int flags, uint64_t size) const {
    std::string head(1, static_cast<char>(flags | 2));
    for (int shift = 56; shift >= 0; shift -= 8) head += static_cast<char>(size >> shift);
    return Send(head);
  }
  bool SendFrame(int flags, std::string_view body) const {
    return BeginFrame(flags, body.size()) && Send(body);
  }

  // In trusted mode.
  void LogIn() const {
    const std::string token = Credentials::Derive(kSecret).token;
    Greet("PLAIN");
    SendFrame(
        4, absl::StrCat("\x05HELLO\x01x", std::string(1, static_cast<char>(token.size())), token));
    Receive(64 + 10);
    SendFrame(4, std::string("\x08INITIATE\x0bSocket-Type\0\0\0\6DEALER", 31));
    EXPECT_THAT(Receive(43), testing::HasSubstr("READY"));
  }

  std::string Receive(size_t size) const {
    std::string bytes(size, 0);
    bytes.resize(std::max<ssize_t>(0, recv(socket_.get(), bytes.data(), size, MSG_WAITALL)));
    return bytes;
  }

  void AwaitEnd() const {
    while (!Receive(1 << 16).empty()) {
    }
  }

 private:
  Descriptor socket_;
};

class Overload : public testing::TestWithParam<Security> {
 protected:
  struct Client {
    Client(const Runtime& runtime, const Endpoint& server)
        : tables(runtime, {server}, cancellation) {}

    Cancellation cancellation;
    TableClient tables;
  };

  Overload() {
    Must(client_.tables.CreateTable(kWide));
    ExpectServing();
    at_start_ = server_.PeakBytes();
  }

  bool is_trusted() const { return GetParam() == Security::kTrusted; }

  void ExpectServing() {
    Must(PushAll(client_.tables, kWide, {1 << 30}, -1));
    EXPECT_THAT(Pulled(client_.tables, kWide, {1 << 30}), testing::Each(++pushes_));
  }

  void ExpectGrowthBelow(uint64_t bytes) {
    if (kMeasuresMemory) {
      EXPECT_LT(server_.PeakBytes() - at_start_, bytes);
    }
  }

  const ScratchFolder scratch_;
  // So its credit window has 16 MiB.
  const ServerProcess server_{scratch_.path(),
                              {"--memory", "64MiB"},
                              {{"PARASHARD_SECURITY", is_trusted() ? "trusted" : "encrypted"},
                               {"PARASHARD_PEER_TIMEOUT", "3"}}};
  SteadyClock clock_;
  PosixFileSystem files_;
  const std::unique_ptr<Network> network_ =
      Must(StartZmqNetwork({kSecret, GetParam(), /*use_ipc=*/false}));
  const Runtime runtime_{*network_, clock_, files_, {}, [](std::string_view) {}};
  Client client_{runtime_, server_.endpoint()};
  int pushes_ = 0;
  uint64_t at_start_ = 0;
};

TEST_P(Overload, RandomBytesAndCutOffFramesLeaveItServing) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const Wire wire(server_.endpoint());
    if (round % 3 == 1) wire.Greet(is_trusted() ? "PLAIN" : "CURVE");
    if (round % 3 == 2 && is_trusted()) wire.LogIn();
    std::string noise(random.Below(3000), 0);
    for (char& byte : noise) byte = static_cast<char>(random.Next());
    if (round % 2 == 0) wire.SendFrame(random.Below(2), noise);
    if (round % 5 == 0) wire.BeginFrame(0, noise.size() + 1);
    wire.Send(noise);
  }
  ExpectServing();
  ExpectGrowthBelow(32 * kMiB);
}

TEST_P(Overload, AnOperationThatIsNamedButAbsentIsRefused) {
  flatbuffers::FlatBufferBuilder builder;
  proto::TableRequestBuilder request(builder);
  request.add_operation_type(proto::TableOperation::SetOwner);
  builder.Finish(request.Finish());
  Channel channel(runtime_, "server", server_.endpoint());
  const Message message{Buffer::CopyOf<uint8_t>(builder.GetBufferSpan())};
  EXPECT_TRUE(FailsWith(channel.CallAndWait(proto::Service::Tables, message), "has no operation"));
  ExpectServing();
}

TEST_P(Overload, StrangersWithLyingLengthsAreCutOff) {
  const std::string filler(kMiB, 'x');
  std::deque<Wire> wires;
  for (int i = 0; i < 16; ++i) {
    const Wire& wire = wires.emplace_back(server_.endpoint());
    wire.Greet(is_trusted() ? "PLAIN" : "CURVE");
    wire.BeginFrame(4, kMaxFrameBytes);
  }
  for (int round = 0; round < 40; ++round) {
    for (const Wire& wire : wires) wire.Send(filler);
  }
  for (const Wire& wire : wires) wire.AwaitEnd();
  ExpectServing();
  ExpectGrowthBelow(200 * kMiB);  // They try to send 640.
}

TEST_P(Overload, AnOversizedFrameEndsItsConnectionAlone) {
  for (const uint64_t size : {kMaxFrameBytes + kMiB, uint64_t{1} << 40, ~uint64_t{0}}) {
    const Wire wire(server_.endpoint());
    is_trusted() ? wire.LogIn() : wire.Greet("CURVE");
    wire.BeginFrame(is_trusted() ? 0 : 4, size);
    wire.AwaitEnd();
  }
  ExpectServing();
  ExpectGrowthBelow(16 * kMiB);
}

TEST_P(Overload, ManyBusyClientsWaitTheirTurn) {
  constexpr uint32_t kClients = 12;
  constexpr int kPushes = 8;
  const std::vector<Key> keys = KeyRange(0, 1024);
  const std::vector<float> ones(keys.size() * kWide.dim, -1);
  InParallel(kClients, [&](uint32_t) {
    Client client(runtime_, server_.endpoint());
    const TableGradients batch{TableKeys(kWide, keys), ones};
    std::shared_ptr<Completion> last;
    for (int i = 0; i < kPushes; ++i) last = Must(client.tables.StartPush({&batch, 1}, {}));
    Must(last->Wait());
    return 0;
  });
  EXPECT_THAT(Pulled(client_.tables, kWide, {0, 1023}), testing::Each(kClients * kPushes));
  ExpectGrowthBelow(80 * kMiB);  // They send 384 at once.
}

TEST_P(Overload, ClientsThatNeverReadHoldLittleAndAreCutOff) {
  const Credentials credentials = Credentials::Derive(kSecret);
  const auto call = [](zmq::socket_t& socket, uint64_t number, const Message& message) {
    const Frames frames =
        EncodeMessage({.client = 1, .call = number, .reply_bytes = message.reply_bytes}, message);
    for (const Buffer& frame : frames) {
      const bool is_last = &frame == &frames.back();
      socket.send(zmq::buffer(frame.view()),
                  is_last ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  };
  zmq::context_t context;
  std::deque<zmq::socket_t> sockets;
  const ShardOrder order(KeyRange(0, 256));
  for (int i = 0; i < 6; ++i) {
    zmq::socket_t& socket = sockets.emplace_back(context, zmq::socket_type::dealer);
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvhwm, 1);
    socket.set(zmq::sockopt::sndhwm, 0);
    if (is_trusted()) {
      socket.set(zmq::sockopt::plain_username, "x");
      socket.set(zmq::sockopt::plain_password, credentials.token);
    } else {
      socket.set(zmq::sockopt::curve_serverkey, zmq::buffer(credentials.server_public));
      socket.set(zmq::sockopt::curve_publickey, zmq::buffer(credentials.client_public));
      socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(credentials.client_private));
    }
    socket.connect("tcp://" + server_.endpoint().ToString());
    call(socket, 1,
         {Pack(TableRequest(
             proto::OpenSessionT{.map_version = ShardMap::kVersion, .server_count = 1}))});
    zmq::message_t frames[2];
    for (zmq::message_t& frame : frames) ASSERT_TRUE(socket.recv(frame));
    proto::TableRequestT pull = TableRequest(proto::PullT{.parts = {"wide"}});
    pull.sequences.resize(kMaxPartitions);
    pull.session =
        Must(Unpack<proto::TableReplyT>(Buffer::CopyOf(frames[1].to_string_view()), "it")).session;
    // Slowly at first, so that the server answers until the system's buffers are full.
    for (uint64_t number = 2; number < 2000; ++number) {
      call(socket, number, {.header = Pack(pull), .arrays = {order.keys()}, .reply_bytes = kMiB});
      if (number < 30) ExpectServing();
    }
  }
  // This needs the whole window, so it gets through only when the others have lost their credit.
  Must(PushAll(client_.tables, kWide, KeyRange(0, 4200), -1));
  ExpectServing();
  ExpectGrowthBelow(120 * kMiB);  // They ask for 12,000.
}

INSTANTIATE_TEST_SUITE_P(BothModes, Overload,
                         testing::Values(Security::kEncrypted, Security::kTrusted));

}  // namespace
}  // namespace parashard
