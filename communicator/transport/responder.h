#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "communicator/transport/parcel.h"

namespace parashard {

// The way back to one call. Copies share it. Thread-safe.
class Responder {
 public:
  // That of an ordered call keeps its reply, and is safe to use after its listener has gone.
  // Others are usable only while the listener exists.
  Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered = false);

  // An ordered call takes only its first reply.
  void Reply(const absl::StatusOr<Message>& reply) const;

  // Leaves the call open, and has the caller log `text`.
  void SayWaiting(std::string text) const;

  uint64_t call() const { return path_->call; }

  // Of an ordered call: its caller has said that it has the reply, or wants none any more.
  bool is_settled() const { return path_->is_settled; }

 private:
  friend class OrderedCalls;

  struct Path {
    void Send(Frames frames) const;

    const uint64_t call;
    const bool is_ordered;
    std::mutex mutex;
    Socket* socket;  // Null once the listener has gone.
    Buffer route;
    bool lends = false;
    std::atomic<bool> is_settled{false};
    std::optional<Parcel> reply;  // Of an ordered call.
  };

  std::shared_ptr<Path> path_;
};

struct Request {
  uint64_t client;
  Message message;
  Responder responder;
};

}  // namespace parashard
