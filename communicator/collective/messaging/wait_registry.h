#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "communicator/collective/messaging/stream_id.h"

namespace parashard {

// One rank's part of the wait-for graph that a DeadlockDetector follows: what the rank's threads
// and streams are waiting for. Thread-safe.
class WaitRegistry {
 public:
  // For the thread that starts an operation. From then on, and while it lives, the rank counts as
  // running whenever this thread is not waiting for a task.
  void Started(StreamId stream);
  void Finished(StreamId stream);

  // For a thread that waits for a task. An empty `stream` means that it has stopped waiting.
  void SetAwaited(std::optional<StreamId> stream);

  void SetStall(StreamId stream, std::optional<proto::StallT> stall);

  // The stalls that keep this rank from moving `stream` on. None if it may do so by itself.
  proto::StallsT Explain(StreamId stream);

 private:
  struct Caller {
    std::weak_ptr<void> life;
    std::optional<StreamId> awaited;
  };
  struct Stream {
    int unfinished = 0;
    std::optional<proto::StallT> stall;
  };

  Caller& ThisCaller();

  std::mutex mutex_;
  std::map<std::thread::id, Caller> callers_;
  std::map<StreamId, Stream> streams_;
};

}  // namespace parashard
