#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "communicator/transport/flow_control/credit.h"
#include "communicator/transport/outgoing_message.h"

namespace parashard {

// The way back to one call. Copies share it. Thread-safe.
class Responder {
 public:
  // That of an ordered call keeps its reply, and is safe to use after its listener has gone.
  // Others are usable only while the listener exists.
  Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered = false,
            std::shared_ptr<Credit> ticket = nullptr);

  // An ordered call takes only its first reply.
  void Reply(const absl::StatusOr<Message>& reply) const;

  // Leaves the call open, and has the caller log `text`.
  void SayWaiting(std::string text) const;

  // What the call is counted as in metrics. `operation` must live for ever.
  void Name(std::string_view operation) const;
  // For a call that waits for other calls. It gives up its room in the server's memory, which
  // those may need.
  void Park() const;
  // Fails unless the caller has announced a reply with so many bytes of arrays.
  absl::Status CheckReplyRoom(size_t bytes) const;

  uint64_t call() const { return path_->call; }

  // Of an ordered call: its caller has said that it has the reply, or wants none any more.
  bool is_settled() const { return path_->is_settled; }

 private:
  friend class OrderedCalls;

  struct Path {
    void Send(Frames frames, const std::shared_ptr<Credit>& held = nullptr) const;

    const uint64_t call;
    const bool is_ordered;
    std::mutex mutex;
    Socket* socket;  // Null once the listener has gone.
    Buffer route;
    std::shared_ptr<Credit> ticket;  // Null once it is answered, and if the call is not paced.
    bool lends = false;
    std::atomic<bool> is_settled{false};
    std::optional<OutgoingMessage> reply;  // Of an ordered call.
  };

  std::shared_ptr<Path> path_;
};

struct Request {
  uint64_t client;
  Message message;
  Responder responder;
};

}  // namespace parashard
