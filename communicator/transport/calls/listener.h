#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/executor.h"
#include "communicator/transport/calls/liveness.h"
#include "communicator/transport/calls/ordered_calls.h"
#include "communicator/transport/calls/responder.h"
#include "communicator/transport/flow_control/credit_window.h"
#include "communicator/transport/message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// What a Listener hands requests to. Both methods run as events of its socket, which also answer
// heartbeats, and must not block.
class Service {
 public:
  virtual ~Service() = default;

  // Unless its channel is ordered, a call that has waited a while is delivered again, perhaps by a
  // new route.
  virtual void Handle(Request request) = 0;
  virtual void Tick() = 0;
};

// The server's end of all its channels. It answers heartbeats, tracks which clients are alive, and
// hands requests to services, all in its socket's events. These do no slow work, so that a busy
// server is not taken for dead.
class Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const Runtime& runtime,
                                                        const Endpoint& endpoint);
  ~Listener();

  // For a table server, before it starts. Bounds the memory of calls by a CreditWindow, takes
  // links, refuses ordered calls, and has the runtime's metrics report the calls and this
  // listener's health. `status_executor` answers the pings of `parashard status`, which read all
  // the metrics.
  void EnableFlowControl(size_t window_bytes, std::unique_ptr<Executor> status_executor);

  // Starts to answer heartbeats, which say that the server is still recovering. `lineage` is as in
  // the envelope.
  void StartHeartbeats(uint64_t lineage);
  // Then starts to take requests. The services must live until Stop. `health` is what HTTP probes
  // are told.
  void Serve(std::map<proto::Service, Service*> services, Health health = Health::kReady);
  // Both at once, for a server that has no state to recover.
  void Start(std::map<proto::Service, Service*> services);

  // From now on, heartbeats tell of `failure`, and requests are dropped. Thread-safe.
  void SetFailed(const absl::Status& failure);

  // From now on, a channel that waits for a server to start waits for the next one at this
  // address. The others are served as before. Thread-safe.
  void SetClosing() { is_closing_ = true; }

  // Needs flow control. Takes no more calls, and waits for up to 25 seconds until those that hold
  // credit are answered. Clients will resend the rest.
  void Drain();
  // Waits until the clients have had time to hear of this server's failure.
  void Linger() const;

  // Takes no more requests. Responders still work.
  void Stop() const { bound_.socket->Stop(); }

  const Endpoint& endpoint() const { return bound_.endpoint; }
  Poller& poller() const { return *bound_.socket; }
  Liveness& liveness() { return liveness_; }

 private:
  Listener(const Runtime& runtime, BoundSocket bound);
  void OnMessage(Frames frames);
  void OnPing(const Buffer& route, const proto::EnvelopeT& ping);
  void PostStatus(const Buffer& route, const proto::EnvelopeT& pong);
  void OnTick();
  bool takes_calls() const { return is_serving_ && failure_.status().ok(); }
  template <typename Condition>
  bool AwaitWithin(Seconds timeout, Condition condition) const;
  void Deliver(proto::Service service, Request request);

  const Runtime runtime_;
  const BoundSocket bound_;
  const uint64_t instance_;
  Liveness liveness_;
  uint64_t lineage_ = 0;
  std::map<proto::Service, Service*> services_;  // Fixed once `is_serving_` is set.
  std::atomic<bool> is_serving_{false};
  std::atomic<bool> is_closing_{false};
  Cancellation failure_;
  OrderedCalls ordered_;
  std::optional<CreditWindow> window_;
  std::atomic<size_t> connections_{0};  // At the last tick.
  std::atomic<int> queued_status_pings_{0};
  std::unique_ptr<Executor> status_executor_;  // Last, as its tasks use the other members.
};

}  // namespace parashard
