#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "communicator/mesh/mesh.h"
#include "communicator/rpc/call_window.h"
#include "communicator/rpc/handler_pool.h"

namespace parashard {

// One of several named processes that call each other's functions. Arguments and results are lists
// of buffers. Each call runs exactly once, or at most once if it fails. Thread-safe.
class RpcWorker final : private Service {
 public:
  // Runs on one of the worker's threads, concurrently with other calls, and may make calls of its
  // own. An error or a std::exception goes to the caller.
  using Function = std::function<absl::StatusOr<Frames>(RpcWorker& self, Frames arguments)>;
  using Functions = std::map<std::string, Function, std::less<>>;
  using Result = absl::StatusOr<Frames>;

  // Returns when all workers are serving. `name` must be unique among them.
  static absl::StatusOr<std::unique_ptr<RpcWorker>> Start(const Runtime& runtime,
                                                          const std::string& name,
                                                          const PeerSettings& settings,
                                                          Functions functions,
                                                          const Interrupt& interrupt = nullptr);

  // Waits for the functions that are running. Unless Shutdown was called first, the other workers'
  // Shutdown fails.
  ~RpcWorker() override;

  // The arguments must not change until the call has ended.
  Result Call(std::string_view to, std::string_view function, Frames arguments,
              const CallOptions& options = {});
  // Waits only while 256 MiB of calls to that worker are in flight.
  absl::StatusOr<Future<Result>> CallAsync(std::string_view to, std::string_view function,
                                           Frames arguments, const CallOptions& options = {});

  // Goes on serving until all workers have called this, and no call is in flight anywhere.
  // Whatever the outcome, later calls fail.
  absl::Status Shutdown(const Interrupt& interrupt = nullptr);

  // In rank order.
  const std::vector<Peer>& workers() const { return mesh_.peers(); }
  const Peer& self() const { return workers()[mesh_.rank()]; }
  absl::StatusOr<Peer> Find(std::string_view name) const;

  // Not part of the API:

  // Fails all calls, now and later, and lets the destructor leave running functions behind.
  // These must not use `self` any more.
  void Abandon();

 private:
  struct Sent {
    Channel* channel;
    uint64_t call;
    Future<Result> result;
  };

  RpcWorker(const Runtime& runtime, Functions functions);
  absl::StatusOr<Sent> Send(std::string_view to, std::string_view function, Frames arguments,
                            const CallOptions& options);
  absl::Status AwaitQuiescence(const Interrupt& interrupt);
  void Handle(Request request) override;
  void Tick() override { pool_->Tick(); }

  const std::shared_ptr<const Functions> functions_;
  std::map<std::string, uint32_t, std::less<>> ranks_;
  std::deque<SendWindow> windows_;  // By rank.
  std::atomic<bool> is_shutting_down_{false};
  std::unique_ptr<HandlerPool> pool_ = std::make_unique<HandlerPool>();
  Mesh mesh_;
};

}  // namespace parashard
