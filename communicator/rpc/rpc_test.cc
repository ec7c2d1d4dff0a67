#include <stdexcept>

#include "communicator/rpc/rpc_worker.h"
#include "communicator/rpc/service_client.h"
#include "communicator/rpc/service_server.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr Faults kFaults{.drop = 0.1, .repeat = 0.2, .delay = 0.2, .seed = 3};

std::unique_ptr<RpcWorker> StartWorker(FakeWorld& world, uint32_t rank, uint32_t size,
                                       RpcWorker::Functions functions) {
  const std::string name = absl::StrCat("w", rank);
  return Must(RpcWorker::Start(world.NewProcess().runtime, name,
                               {rank, size, Endpoint{"w0", 1}, Endpoint{name, 1}},
                               std::move(functions)));
}

TEST(RpcWorker, RunsEachCallOnceOnAFaultyNetwork) {
  FakeWorld world(kFaults);
  std::atomic<int> runs{0};
  const auto count = [&](RpcWorker&, Frames arguments) {
    ++runs;
    return arguments;
  };
  InParallel(3, [&](uint32_t rank) {
    const auto worker = StartWorker(world, rank, 3, {{"count", count}});
    std::vector<Future<RpcWorker::Result>> results(90);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = Must(
          worker->CallAsync(absl::StrCat("w", i % 3), "count", {Buffer::CopyOf(absl::StrCat(i))}));
    }
    Must(worker->Shutdown());
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_EQ(Must(results[i].Wait())[0].view(), absl::StrCat(i));
    EXPECT_TRUE(FailsWith(worker->Call("w0", "count", {}), "shut down"));
    return true;
  });
  EXPECT_EQ(runs, 270);
}

TEST(RpcWorker, NamesWhatFailed) {
  FakeWorld world;
  const auto worker = StartWorker(
      world, 0, 1,
      {{"refuse", [](RpcWorker&, const Frames&) { return Invalid("not today"); }},
       {"throw", [](RpcWorker&, const Frames&) -> Frames { throw std::runtime_error("thrown"); }}});
  const absl::Status refused = worker->Call("w0", "refuse", {}).status();
  EXPECT_EQ(refused.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(refused.message(), "worker \"w0\" (w0:1): not today");
  EXPECT_TRUE(FailsWith(worker->Call("w0", "throw", {}), "thrown"));
  EXPECT_TRUE(
      FailsWith(worker->Call("w0", "refuze", {}), "\"refuze\"", "Did you mean \"refuse\"?"));
}

TEST(RpcWorker, NamesAWorkerOnceInAnErrorThatPassesThroughItTwice) {
  FakeWorld world;
  const auto forward = [](RpcWorker& self, const Frames&) { return self.Call("w0", "absent", {}); };
  const auto worker = StartWorker(world, 0, 1, {{"forward", forward}});
  EXPECT_EQ(worker->Call("w0", "forward", {}).status(), worker->Call("w0", "absent", {}).status());
}

TEST(RpcWorker, PushesBackWhenTooMuchIsInFlight) {
  FakeWorld world;
  const Future<absl::StatusOr<Frames>> gate;
  const auto worker =
      StartWorker(world, 0, 1, {{"wait", [&](RpcWorker&, const Frames&) { return gate.Wait(); }}});
  const Frames large(5, Buffer::CopyOf(std::string(kCallWindowBytes / 8, 'x')));
  Must(worker->CallAsync("w0", "wait", large));
  EXPECT_TRUE(
      FailsWith(worker->CallAsync("w0", "wait", large, {.timeout = Seconds(1)}), "still busy"));
  gate.Set(Frames());
  Must(worker->Call("w0", "wait", large));
}

TEST(Services, HandleEachClientsRequestsOnceAndInOrderOnAFaultyNetwork) {
  FakeWorld world(kFaults);
  const IpConfig config = Must(IpConfig::Parse("a\nb\n", "ips", 1));
  constexpr uint32_t kClients = 3;
  constexpr int kRequests = 40;
  InParallel(2 + kClients, [&](uint32_t index) {
    const Runtime& runtime = world.NewProcess().runtime;
    if (index < 2) {
      std::vector<int> handled(kClients);
      const auto check = [&](const ServiceRequest& request) {
        EXPECT_EQ(request.arguments[0].view(), absl::StrCat(handled.at(request.client_id)++));
        return Frames();
      };
      Must(Must(ServiceServer::Bind(runtime, config, {index, kClients}))->Run({{7, check}}));
      EXPECT_THAT(handled, testing::Each(kRequests));
      return true;
    }
    const auto client = Must(ServiceClient::Connect(runtime, config));
    for (int i = 0; i < 2 * kRequests; ++i)
      Must(client->Send({i % 2, 7, {Buffer::CopyOf(absl::StrCat(i / 2))}, true}));
    Must(client->Barrier());
    EXPECT_FALSE(client->expects_reply());
    return true;
  });
}

TEST(Services, AStopFailsBarriersBeforeTheServerHasEnded) {
  FakeWorld world;
  const IpConfig config = Must(IpConfig::Parse("a", "ips", 1));
  const Runtime& runtime = world.NewProcess().runtime;
  const auto server =
      Must(ServiceServer::Bind(runtime, config, {.client_count = 2, .keep_alive = true}));
  const auto stopping = Must(ServiceClient::Connect(runtime, config));
  const auto other = Must(ServiceClient::Connect(runtime, config));
  Must(stopping->StopServers());
  const Interrupt late = WithDeadline(nullptr, runtime.clock, Seconds(600), "no answer");
  EXPECT_TRUE(FailsWith(other->Barrier(late), "it has been shut down"));
}

TEST(Services, AClientThatGivesUpOnABarrierCountsOnceAndOneThatLeavesFailsIt) {
  FakeWorld world;
  const IpConfig config = Must(IpConfig::Parse("a", "ips", 1));
  const Runtime& runtime = world.NewProcess().runtime;
  const auto server = Must(ServiceServer::Bind(runtime, config, {.client_count = 3}));
  std::vector<std::unique_ptr<ServiceClient>> clients(3);
  for (auto& client : clients) client = Must(ServiceClient::Connect(runtime, config));
  for (const int rank : {0, 0, 1}) {
    const Interrupt late = WithDeadline(nullptr, runtime.clock, Seconds(1), "gave up");
    EXPECT_TRUE(FailsWith(clients[rank]->Barrier(late), "gave up"));
  }
  world.AwaitLog("waiting for client 2 at a barrier");
  Must(clients[2]->Barrier());

  clients.pop_back();
  const absl::Status failed = clients[0]->Barrier();
  EXPECT_TRUE(absl::IsUnavailable(failed));
  EXPECT_TRUE(FailsWith(failed, "client 2 of group 0 has left"));
  clients.clear();
  Must(server->Run({}));
}

TEST(IpConfig, ReadsFilesAsPeopleSaveThem) {
  const auto wide = [](std::string_view text, bool is_little_endian) {
    std::string bytes = is_little_endian ? "\xff\xfe" : "\xfe\xff";
    for (const char c : text) bytes += is_little_endian ? std::string{c, 0} : std::string{0, c};
    return bytes;
  };
  for (const std::string& text : std::vector<std::string>{
           "a\n::1 7\n", "a\r::1 7", "\xef\xbb\xbf# two\r\n\r\n  a 30050 \r\n[::1]\t7 # last",
           "a:30050\n[::1]:7\n", wide("a\r\n::1 7\r\n", true), wide("a\n::1 7", false)}) {
    EXPECT_EQ(JoinEndpoints(Must(IpConfig::Parse(text, "ips", 2)).servers),
              "a:30050,a:30051,[::1]:7,[::1]:8");
  }
}

TEST(IpConfig, NamesTheLineThatIsWrong) {
  for (const char* line :
       {"b x", "b 0", "b 65536", "b 1 2", "b:1 2", "b,1", "30050", "b 65535", "a 30051"}) {
    EXPECT_TRUE(FailsWith(IpConfig::Parse(absl::StrCat("a\n\n", line), "ips", 2), "ips:3: "))
        << line;
  }
  EXPECT_TRUE(FailsWith(IpConfig::Parse("# none\n", "ips", 1), "ips names no machine"));
}

}  // namespace
}  // namespace parashard
