#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "common/cancellation.h"
#include "communicator/transport/message.h"
#include "communicator/transport/presence.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// The way back to one call. Usable from any thread while its listener exists.
class Responder {
 public:
  Responder(Socket& socket, Buffer route, uint64_t call)
      : socket_(&socket), route_(std::move(route)), call_(call) {}

  void Reply(const absl::StatusOr<Message>& reply) const;

  // Leaves the call open, and has the caller log `text`.
  void SayWaiting(std::string text) const;

  uint64_t call() const { return call_; }

 private:
  Socket* socket_;
  Buffer route_;
  uint64_t call_;
};

struct Request {
  uint64_t client;
  Message message;
  Responder responder;
};

// Both methods run on the network's thread, and must not block.
class Service {
 public:
  virtual ~Service() = default;

  // A call that has waited a while comes again, perhaps by a new route.
  virtual void Handle(Request request) = 0;
  virtual void Tick() = 0;
};

// A server's end of its channels: answers heartbeats and hands requests to services.
class Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const Runtime& runtime,
                                                        const Endpoint& endpoint);
  ~Listener() { Stop(); }

  // Answers heartbeats, which say that it is not ready. `lineage` is as in the envelope.
  void StartHeartbeats(uint64_t lineage);
  // Then takes requests. The services must live until Stop.
  void Serve(std::map<proto::Service, Service*> services);
  // Both at once, for a server that has no state to recover.
  void Start(std::map<proto::Service, Service*> services);

  // From now on, heartbeats tell of `failure`, and requests are dropped. Thread-safe.
  void SetFailed(const absl::Status& failure);

  // Takes no more requests. Responders still work.
  void Stop() const { bound_.socket->Stop(); }

  const Endpoint& endpoint() const { return bound_.endpoint; }
  Presence& presence() { return presence_; }

 private:
  Listener(const Runtime& runtime, BoundSocket bound);
  void OnMessage(Frames frames);

  const BoundSocket bound_;
  const uint64_t instance_;
  Presence presence_;
  uint64_t lineage_ = 0;
  std::map<proto::Service, Service*> services_;  // Fixed once `is_serving_` is set.
  std::atomic<bool> is_serving_{false};
  Cancellation failure_;
};

}  // namespace parashard
