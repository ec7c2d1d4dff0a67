#pragma once

#include <cstdint>
#include <map>

#include "tests/fuzz/wire.h"

namespace parashard {

// Plays the clients of the listener on `wire`.
class Callers {
 public:
  explicit Callers(Wire& wire) : wire_(wire) {}

  // Delivers a step of a conversation that is a message.
  void Send(const Step& step);
  // Reads what the listener has sent, all of which must be well formed.
  void Receive();

  // The first error that was answered, or else whether all messages were answered.
  absl::Status first_error() const;

 private:
  struct Session {
    uint64_t id = 0;
    std::map<size_t, uint64_t> changes;  // By partition.
  };

  void PutInSession(const Buffer& request, Session& session, bool numbers);

  Wire& wire_;
  std::map<uint64_t, Session> sessions_;  // By client, which is also the route.
  int64_t unanswered_ = 0;
  absl::Status first_error_;
};

}  // namespace parashard
