#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "communicator/transport/listener.h"
#include "proto/table_service_generated.h"
#include "server/outcome.h"

namespace parashard {

struct Change {
  proto::TableOperationUnion operation;
  Frames arrays;
  std::shared_ptr<Outcome> outcome;
};

// Turns one client's changes, which may come twice or out of order, into each change once, in
// the order the client numbered them. Not thread-safe.
class ChangeWindow {
 public:
  // Takes the change, or deals with it if it has come before. Returns true if it is such a
  // repeat and still has no answer.
  bool Offer(uint64_t sequence, proto::TableOperationUnion operation, Frames arrays,
             const Responder& responder);

  // The next change, if it has come. The caller must set its outcome.
  std::optional<Change> TakeNext();

 private:
  uint64_t next_ = 1;
  std::map<uint64_t, Change> early_;
  std::deque<std::shared_ptr<Outcome>> recent_;  // Of the changes just before `next_`.
};

// The clients that a server knows. Not thread-safe.
class Sessions {
 public:
  // Beyond `capacity`, the session that has been idle longest is forgotten.
  explicit Sessions(size_t capacity) : capacity_(capacity) {}

  // Gives the id of the client's session. A client that was forgotten gets a new one, so the
  // changes that it sent under the old id can never be mistaken for new ones.
  uint64_t Open(uint64_t client);
  void Close(uint64_t client) { sessions_.erase(client); }
  void CloseAll() { sessions_.clear(); }

  absl::StatusOr<ChangeWindow*> Find(uint64_t client, uint64_t id);

 private:
  struct Session {
    uint64_t id = 0;
    uint64_t last_use = 0;
    ChangeWindow changes;
  };

  const size_t capacity_;
  uint64_t uses_ = 0;
  std::unordered_map<uint64_t, Session> sessions_;
};

}  // namespace parashard
