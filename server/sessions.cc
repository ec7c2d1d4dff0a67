#include "server/sessions.h"

#include <algorithm>
#include <utility>

#include "common/random.h"
#include "communicator/client/protocol.h"

namespace parashard {

bool ChangeWindow::Offer(uint64_t sequence, proto::TableOperationUnion operation, Frames arrays,
                         const Responder& responder) {
  if (sequence < next_ && next_ - sequence <= recent_.size()) {
    return !recent_[recent_.size() - (next_ - sequence)]->AnswerRepeat(responder);
  }
  if (sequence < next_ || sequence - next_ >= kChangeWindow) {
    responder.Reply(Refused("change ", sequence, " is outside the window around ", next_));
  } else if (const auto held = early_.find(sequence); held != early_.end()) {
    held->second.outcome->AnswerRepeat(responder);
  } else {
    early_[sequence] = {std::move(operation), std::move(arrays),
                        std::make_shared<Outcome>(responder)};
  }
  return false;
}

std::optional<Change> ChangeWindow::TakeNext() {
  auto entry = early_.extract(next_);
  if (entry.empty()) return std::nullopt;
  ++next_;
  recent_.push_back(entry.mapped().outcome);
  if (recent_.size() > kChangeWindow) recent_.pop_front();
  return std::move(entry.mapped());
}

uint64_t Sessions::Open(uint64_t client) {
  if (!sessions_.contains(client) && sessions_.size() >= capacity_) {
    sessions_.erase(std::ranges::min_element(
        sessions_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  Session& session = sessions_[client];
  if (session.id == 0) session.id = UniqueId();
  session.last_use = ++uses_;
  return session.id;
}

absl::StatusOr<ChangeWindow*> Sessions::Find(uint64_t client, uint64_t id) {
  const auto found = sessions_.find(client);
  if (found == sessions_.end() || found->second.id != id) {
    return Refused(
        "the server does not know this client's session: it was restarted, or has forgotten an "
        "idle client. Connect again.");
  }
  found->second.last_use = ++uses_;
  return &found->second.changes;
}

}  // namespace parashard
