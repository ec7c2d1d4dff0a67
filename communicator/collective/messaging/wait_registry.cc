#include "communicator/collective/messaging/wait_registry.h"

#include <set>
#include <utility>

namespace parashard {

WaitRegistry::Caller& WaitRegistry::ThisCaller() {
  thread_local const auto life = std::make_shared<bool>();
  const std::thread::id id = std::this_thread::get_id();
  if (!callers_.contains(id)) {
    std::erase_if(callers_, [](const auto& entry) { return entry.second.life.expired(); });
  }
  Caller& caller = callers_[id];
  caller.life = life;
  return caller;
}

void WaitRegistry::Started(StreamId stream) {
  const std::lock_guard lock(mutex_);
  ThisCaller();
  ++streams_[stream].unfinished;
}

void WaitRegistry::Finished(StreamId stream) {
  const std::lock_guard lock(mutex_);
  --streams_[stream].unfinished;
}

void WaitRegistry::SetAwaited(std::optional<StreamId> stream) {
  const std::lock_guard lock(mutex_);
  ThisCaller().awaited = stream;
}

void WaitRegistry::SetStall(StreamId stream, std::optional<proto::StallT> stall) {
  const std::lock_guard lock(mutex_);
  streams_[stream].stall = std::move(stall);
}

proto::StallsT WaitRegistry::Explain(StreamId stream) {
  const std::lock_guard lock(mutex_);
  std::set<StreamId> obstacles;
  if (streams_[stream].unfinished > 0) {
    obstacles.insert(stream);
  } else {
    // Any thread might be the one to start it.
    for (const auto& [id, caller] : callers_) {
      if (caller.life.expired()) continue;
      if (!caller.awaited) return {};
      obstacles.insert(*caller.awaited);
    }
  }
  proto::StallsT answer;
  for (const StreamId obstacle : obstacles) {
    const std::optional<proto::StallT>& stall = streams_[obstacle].stall;
    if (!stall) return {};
    answer.stalls.push_back(std::make_unique<proto::StallT>(*stall));
  }
  return answer;
}

}  // namespace parashard
