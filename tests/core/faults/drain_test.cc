// What a server does, and says of its health, from its start to its end.

#include <future>
#include <shared_mutex>

#include "communicator/transport/host.h"
#include "communicator/transport/metrics_endpoint.h"
#include "server/server.h"
#include "tests/support/cluster/server_process.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/fakes.h"

namespace parashard {
namespace {

using testing::AllOf;
using testing::Each;
using testing::EndsWith;
using testing::HasSubstr;

// Runs no task while `gate` is locked.
class GatedExecutor final : public Executor {
 public:
  explicit GatedExecutor(std::shared_mutex& gate) : gate_(gate) {}

  void Post(std::function<void()> task) override {
    real_->Post([this, task = std::move(task)] {
      // Held throughout, as a task that is spinning would take a request that comes later.
      const std::shared_lock passing(gate_);
      task();
    });
  }
  void Stop() override { real_->Stop(); }

 private:
  std::shared_mutex& gate_;
  const std::unique_ptr<Executor> real_ = NewThreadExecutor();
};

std::string Get(const MetricsEndpoint& endpoint, const std::string& path) {
  const std::string line = endpoint.Announcement();
  SocketAddress address = Must(SocketAddress::Of(
      {"127.0.0.1", static_cast<uint16_t>(std::stoi(line.substr(line.rfind(':') + 1)))}));
  const Descriptor peer(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(peer.get(), address.get(), address.size), 0);
  Must(WriteAll(peer.get(), "GET " + path + " HTTP/1.0\r\n\r\n", "the request"));
  std::string reply(1 << 16, 0);
  reply.resize(std::max<ssize_t>(0, recv(peer.get(), reply.data(), reply.size(), MSG_WAITALL)));
  return reply;
}

TEST(AServer, AnswersWhatItHasAcceptedAndIsReadyOnlyInBetween) {
  const auto start_host = [] {
    return Must(Host::Start([](std::string_view) {}, VariablesOf({{"PARASHARD_SECRET", kSecret}})));
  };
  const ScratchFolder scratch;
  const ReservedPort port = Must(ReservedPort::Take());
  const Endpoint address{"127.0.0.1", port.port};
  const std::array hosts = {start_host(), start_host(), start_host()};
  const auto endpoint = Must(MetricsEndpoint::Start({"127.0.0.1", 0}, hosts[0]->runtime().metrics));
  const auto expect_alive_but_not_ready = [&](const std::string& state) {
    EXPECT_THAT(Get(*endpoint, "/readyz"), AllOf(HasSubstr(" 503 "), EndsWith(state + "\n")));
    EXPECT_THAT(Get(*endpoint, "/healthz"), HasSubstr(" 200 "));
  };
  std::shared_mutex gate;
  ServerOptions options{.storage = {.dir = scratch.path()},
                        .on_listening = [&](uint64_t) { expect_alive_but_not_ready("starting"); },
                        .new_executor = [&] { return std::make_unique<GatedExecutor>(gate); }};
  auto server = Must(Server::Start(hosts[0]->runtime(), address, options));
  EXPECT_THAT(Get(*endpoint, "/readyz"), HasSubstr(" 200 "));

  Cancellation cancellation;
  TableClient client(hosts[1]->runtime(), {address}, cancellation);
  const TableSpec spec{"counts", 1, {.lr = 1}};
  Must(client.CreateTable(spec));
  const std::vector<Key> keys = {1, 2};
  const std::vector<float> ones = {-1, -1};
  const TableGradients batch{TableKeys(spec, keys), ones};

  std::unique_lock held_up(gate);
  const std::array taken = {Must(client.StartPush({&batch, 1}, {})),
                            Must(client.StartPush({&batch, 1}, {}))};
  WaitUntil([&] {
    return Get(*endpoint, "/metrics").find("server_open_requests 2\n") != std::string::npos;
  });
  auto drained = std::async(std::launch::async, [&] { server->Drain(); });
  WaitUntil([&] { return hosts[0]->runtime().metrics->health() == Health::kDraining; });
  expect_alive_but_not_ready("draining");
  const auto late = Must(client.StartPush({&batch, 1}, {}));
  EXPECT_EQ(drained.wait_for(Seconds(0)), std::future_status::timeout);
  held_up.unlock();
  drained.get();
  server.reset();
  for (const auto& push : taken) Must(push->Wait());
  EXPECT_FALSE(late->is_done());

  options.on_listening = nullptr;
  server = Must(Server::Start(hosts[2]->runtime(), address, options));
  Must(late->Wait());
  EXPECT_THAT(Pulled(client, spec, keys), Each(3));
}

}  // namespace
}  // namespace parashard
