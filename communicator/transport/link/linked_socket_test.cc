// Links between real sockets, and how messages travel where there can be none.

#include <sys/resource.h>
#include <sys/socket.h>

#include <thread>

#include "absl/cleanup/cleanup.h"
#include "common/concurrency/work_queue.h"
#include "communicator/transport/cork.h"
#include "communicator/transport/reserved_port.h"
#include "communicator/transport/zmq/zmq_network.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

// A server that sends back what it gets, and its client.
class Echo {
 public:
  Echo(const NetworkSettings& server_settings, const NetworkSettings& client_settings)
      : server_network_(Must(StartZmqNetwork(server_settings))),
        client_network_(Must(StartZmqNetwork(client_settings))),
        server_(Must(server_network_->Bind({"127.0.0.1", 0}))),
        client_(Must(client_network_->Connect(server_.endpoint, server_.local_address))) {
    server_.socket->UseLinks(1 << 30);
    server_.socket->Start(
        {.on_message = [this](Frames frames) { server_.socket->Send(std::move(frames)); }});
    client_->UseLinks(0);
    client_->Start({.on_message = [this](Frames frames) { replies_.Push(std::move(frames)); }});
  }
  explicit Echo(const NetworkSettings& settings) : Echo(settings, settings) {}

  void ExpectEchoes() {
    for (const size_t size : {0, 1, 5000, 1 << 20, 20 << 20}) {
      const std::string text(size, static_cast<char>('a' + size % 26));
      client_->Send({Buffer::CopyOf("envelope"), {}, Buffer::CopyOf(text)});
      EXPECT_TRUE(replies_.Pop()->back().view() == text) << size;
    }
  }

  void ExpectCorkedEchoes() {
    const std::array texts = {"first", "second"};
    {
      const Cork cork;
      for (const char* text : texts) client_->Send({Buffer::CopyOf(text)});
    }
    for (const char* text : texts) EXPECT_EQ(replies_.Pop()->back().view(), text);
  }

  bool has_link() const { return server_.socket->has_links(); }

  void AwaitLink(bool is_there = true) const {
    while (has_link() != is_there) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  void CloseClient() { client_.reset(); }

 private:
  WorkQueue<Frames> replies_;
  const std::unique_ptr<Network> server_network_;
  const std::unique_ptr<Network> client_network_;
  const BoundSocket server_;
  std::unique_ptr<Socket> client_;
};

class Links : public testing::TestWithParam<std::tuple<Security, bool>> {};

TEST_P(Links, ComeAndGoWithTheClientAndCarryMessagesOfEverySize) {
  Echo echo({"secret", std::get<0>(GetParam()), std::get<1>(GetParam())});
  echo.ExpectEchoes();
  echo.AwaitLink();
  echo.ExpectEchoes();
  echo.ExpectCorkedEchoes();
  echo.CloseClient();
  echo.AwaitLink(false);
}

INSTANTIATE_TEST_SUITE_P(EveryMode, Links,
                         testing::Combine(testing::Values(Security::kEncrypted, Security::kTrusted),
                                          testing::Bool()));

TEST(NoLink, MessagesTravelWithoutSharedMemory) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const absl::Cleanup restore = [limit] { setrlimit(RLIMIT_FSIZE, &limit); };
  limit.rlim_cur = 1 << 20;
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  Echo echo({"secret"});
  echo.ExpectEchoes();
  EXPECT_FALSE(echo.has_link());
}

TEST(NoLink, MessagesTravelIfEitherSideHasNoDataPort) {
  const NetworkSettings with{.secret = "secret", .use_ipc = false};
  const NetworkSettings without{.secret = "secret", .use_ipc = false, .data_port = std::nullopt};
  for (const auto& [server, client] : {std::pair{with, without}, {without, with}}) {
    Echo echo(server, client);
    echo.ExpectEchoes();
    EXPECT_FALSE(echo.has_link());
  }
}

TEST(DataPort, ClosesAConnectionWithNoValidTicket) {
  const ReservedPort port = Must(ReservedPort::Take());
  Echo echo({.secret = "secret", .use_ipc = false, .data_port = port.port});
  echo.AwaitLink();
  const Descriptor stranger(socket(AF_INET, SOCK_STREAM, 0));
  SocketAddress address = Must(SocketAddress::Of({"127.0.0.1", port.port}));
  ASSERT_EQ(connect(stranger.get(), address.get(), address.size), 0);
  std::array<char, 16> bytes{};
  ASSERT_EQ(send(stranger.get(), bytes.data(), bytes.size(), 0), 16);
  EXPECT_EQ(recv(stranger.get(), bytes.data(), bytes.size(), 0), 0);
  echo.ExpectEchoes();
}

}  // namespace
}  // namespace parashard
