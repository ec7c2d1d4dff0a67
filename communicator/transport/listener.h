#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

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

  // The services must live until Stop.
  void Start(std::map<proto::Service, Service*> services);
  // Takes no more requests. Responders still work.
  void Stop() const { bound_.socket->Stop(); }

  const Endpoint& endpoint() const { return bound_.endpoint; }
  const Presence& presence() const { return presence_; }

 private:
  Listener(const Runtime& runtime, BoundSocket bound);
  void OnMessage(Frames frames);

  const BoundSocket bound_;
  const uint64_t instance_;
  Presence presence_;
  std::map<proto::Service, Service*> services_;
};

}  // namespace parashard
