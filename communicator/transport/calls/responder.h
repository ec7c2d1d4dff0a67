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

// The handle by which a service answers one call, from any thread. Copies share the call.
// Thread-safe.
class Responder {
 public:
  // The responder of an ordered call keeps its reply, and is safe to use after its listener is
  // gone. Others are usable only while the listener exists.
  Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered = false,
            std::shared_ptr<Credit> credit = nullptr);

  // An ordered call takes only its first reply.
  void Reply(const absl::StatusOr<Message>& reply) const;

  // Leaves the call open, and has the caller log `text`.
  void ReportWaiting(std::string text) const;

  // Sets the call's label in metrics. `operation` must have static storage duration.
  void Name(std::string_view operation) const;
  // For a call that waits for other calls: returns its credit to the server's window, as those
  // calls may need it.
  void ReleaseCredit() const;
  // Fails unless the caller has announced a reply with so many bytes of arrays.
  absl::Status CheckReplySize(size_t bytes) const;

  // Uninitialized memory for the reply's arrays, which may then be sent with no copy.
  Buffer Allocate(size_t bytes) const;

  uint64_t call() const { return path_->call; }

  // For an ordered call: whether its caller has acknowledged the reply, or cancelled the call.
  bool is_caller_done() const { return path_->is_caller_done; }

 private:
  friend class OrderedCalls;

  struct Path {
    void Send(Frames frames, const std::shared_ptr<Credit>& held = nullptr) const;

    const uint64_t call;
    const bool is_ordered;
    std::mutex mutex;
    Socket* socket;  // Null once the listener has gone.
    Buffer route;
    std::shared_ptr<Credit> credit;  // Null once it is answered, or without flow control.
    bool by_reference = false;
    std::atomic<bool> is_caller_done{false};
    std::optional<OutgoingMessage> reply;  // Kept for an ordered call.
  };

  std::shared_ptr<Path> path_;
};

struct Request {
  uint64_t client;
  Message message;
  Responder responder;
};

}  // namespace parashard
