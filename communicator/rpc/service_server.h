#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "common/concurrency/interrupt.h"
#include "communicator/rpc/client_groups.h"
#include "communicator/rpc/ip_config.h"
#include "communicator/transport/calls/listener.h"

namespace parashard {

struct ServiceRequest {
  int64_t group_id;
  uint32_t client_id;
  Frames arguments;
};

// A request-reply server in the style of DGL's. It handles one request at a time, and each client's
// requests in the order they were sent. A Coordinator on the same address keeps track of the groups
// of clients.
class ServiceServer final : private Service {
 public:
  // An error or a std::exception goes to the client, and the server lives on. A one-way service
  // returns no frames.
  using Handler = std::function<absl::StatusOr<Frames>(ServiceRequest)>;
  using Handlers = std::map<int64_t, Handler>;  // By service id.

  // Clients can connect from now on. Their requests wait for Run.
  static absl::StatusOr<std::unique_ptr<ServiceServer>> Bind(const Runtime& runtime,
                                                             const IpConfig& config,
                                                             const ServiceSettings& settings);
  ~ServiceServer() override { listener_->Stop(); }

  // Runs the handlers on this thread, until the server's group has come and gone or StopServers is
  // called. Requests that came before that are handled, and their replies delivered.
  absl::Status Run(const Handlers& handlers, const Interrupt& interrupt = nullptr);

 private:
  struct QueuedCall {
    int64_t service;
    ServiceRequest request;
    Responder responder;
  };

  ServiceServer(Runtime runtime, std::unique_ptr<Listener> listener, const IpConfig& config,
                const ServiceSettings& settings);
  void Handle(Request request) override;
  void Tick() override;
  void OnGroupsChanged(ClientGroups::Summary summary);
  // These need the mutex.
  bool is_stopped() const { return !stopped_by_.empty(); }
  bool is_client(uint64_t client) const;
  bool has_clients() const;
  void AnnounceShutdown(std::unique_lock<std::mutex>& lock);

  const Runtime runtime_;
  const std::unique_ptr<Listener> listener_;
  std::mutex mutex_;
  std::condition_variable changed_;
  ClientGroups::Summary groups_;
  std::deque<QueuedCall> queue_;              // Bounded by the clients' windows.
  std::map<uint64_t, Responder> last_calls_;  // By client, until it has the reply or is gone.
  std::set<uint64_t> stopped_by_;             // The clients that have called StopServers.
  ClientGroups policy_;
  Coordinator coordinator_{policy_};
};

}  // namespace parashard
