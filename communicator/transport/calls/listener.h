#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/calls/liveness.h"
#include "communicator/transport/calls/ordered_calls.h"
#include "communicator/transport/calls/responder.h"
#include "communicator/transport/flow_control/credit_window.h"
#include "communicator/transport/message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// Both methods run on the network's thread, and must not block.
class Service {
 public:
  virtual ~Service() = default;

  // Unless its channel is ordered, a call that has waited a while comes again, perhaps by a new
  // route.
  virtual void Handle(Request request) = 0;
  virtual void Tick() = 0;
};

// A server's end of its channels: answers heartbeats and hands requests to services.
class Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const Runtime& runtime,
                                                        const Endpoint& endpoint);
  ~Listener() { Stop(); }

  // For a table server, before it starts: bounds the memory of unordered calls as CreditWindow
  // does, and has the runtime's metrics tell of them and of this listener's health.
  void Pace(size_t room) { intake_.emplace(runtime_, *bound_.socket, room); }

  // Answers heartbeats, which say that it is not ready. `lineage` is as in the envelope.
  void StartHeartbeats(uint64_t lineage);
  // Then takes requests. The services must live until Stop. `health` is what probes are told.
  void Serve(std::map<proto::Service, Service*> services, Health health = Health::kReady);
  // Both at once, for a server that has no state to recover.
  void Start(std::map<proto::Service, Service*> services);

  // From now on, heartbeats tell of `failure`, and requests are dropped. Thread-safe.
  void SetFailed(const absl::Status& failure);

  // From now on, a channel that waits for a server to start waits for the next one at this
  // address. The others are served as before. Thread-safe.
  void SetClosing() { is_closing_ = true; }

  // For a listener that paces. Takes no more calls, and waits for up to 25 seconds until those
  // that it has are answered, but for the parked ones. Callers will send the rest again.
  void Drain();
  // Likewise. Waits until its clients have had time to hear of its failure.
  void Linger() const;

  // Takes no more requests. Responders still work.
  void Stop() const { bound_.socket->Stop(); }

  const Endpoint& endpoint() const { return bound_.endpoint; }
  Liveness& presence() { return presence_; }

 private:
  Listener(const Runtime& runtime, BoundSocket bound);
  void OnMessage(Frames frames);
  void OnPing(const Buffer& route, const proto::EnvelopeT& ping);
  void OnTick();
  bool takes_calls() const { return is_serving_ && failure_.status().ok(); }
  template <typename Condition>
  bool AwaitWithin(Seconds patience, Condition condition) const;
  void Deliver(proto::Service service, Request request);

  const Runtime runtime_;
  const BoundSocket bound_;
  const uint64_t instance_;
  Liveness presence_;
  uint64_t lineage_ = 0;
  std::map<proto::Service, Service*> services_;  // Fixed once `is_serving_` is set.
  std::atomic<bool> is_serving_{false};
  std::atomic<bool> is_closing_{false};
  Cancellation failure_;
  OrderedCalls ordered_;
  std::optional<CreditWindow> intake_;
  Seconds next_report_{0};
  std::atomic<bool> has_connections_{false};
};

}  // namespace parashard
