#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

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

// Answers the requests of groups of clients, one request at a time, and each client's in the order
// they were sent.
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
  struct Job {
    int64_t service;
    ServiceRequest request;
    Responder responder;
  };

  ServiceServer(Runtime runtime, std::unique_ptr<Listener> listener, const IpConfig& config,
                const ServiceSettings& settings);
  void Handle(Request request) override;
  void Tick() override;
  void SayShutDown(std::unique_lock<std::mutex>& lock);

  const Runtime runtime_;
  const std::unique_ptr<Listener> listener_;
  std::mutex mutex_;
  std::condition_variable changed_;
  ClientGroups groups_;
  std::deque<Job> jobs_;                      // Bounded by the clients' windows.
  std::map<uint64_t, Responder> last_calls_;  // By client, until it has the reply or is gone.
  bool is_stopped_ = false;
};

}  // namespace parashard
