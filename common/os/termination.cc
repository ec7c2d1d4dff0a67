#include "common/os/termination.h"

#include <csignal>

#include "common/os/signals.h"

namespace parashard {

Termination::Delay::Delay(Termination& termination) : termination_(termination) {
  const std::lock_guard lock(termination_.mutex_);
  ++termination_.delays_;
}

Termination::Delay::~Delay() {
  const std::lock_guard lock(termination_.mutex_);
  --termination_.delays_;
  if (termination_.delays_ == 0) termination_.cancellation_.Check(termination_.request_.status());
}

void Termination::Request() {
  const std::lock_guard lock(mutex_);
  // First, so that whoever sees an undelayed request sees the cancellation too.
  if (delays_ == 0) cancellation_.Cancel(StoppedBy(SIGTERM));
  request_.Cancel(StoppedBy(SIGTERM));
  requested_.notify_all();
}

bool Termination::AwaitRequest(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return requested_.wait(lock, stop, [&] { return is_requested(); });
}

}  // namespace parashard
