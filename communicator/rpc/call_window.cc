#include "communicator/rpc/call_window.h"

#include <utility>

#include "common/text.h"

namespace parashard {

absl::StatusOr<uint64_t> CallWindow::Call(const Clock& clock, Channel& channel,
                                          proto::Service service, const Message& request,
                                          const CallOptions& options, WhenFull when_full,
                                          Channel::ReplyCallback on_reply) {
  // Small calls are bounded too: at 16,384.
  constexpr size_t kOverhead = 16 << 10;
  const size_t bytes = request.size() + kOverhead;
  std::optional<Seconds> timeout = options.timeout;
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return bytes_ == 0 || bytes_ + bytes <= kMostBytes; };
  if (when_full == WhenFull::kWait && !has_room()) {
    const Seconds start = clock.Now();
    Interrupt interrupt = options.interrupt;
    if (timeout) {
      interrupt =
          WithDeadline(interrupt, clock, *timeout,
                       absl::StrCat(channel.peer(), " was still busy with earlier calls after ",
                                    FormatSeconds(*timeout)));
    }
    PS_RETURN_IF_ERROR(Await(shrunk_, lock, has_room, interrupt));
    if (timeout) *timeout -= clock.Now() - start;
  }
  bytes_ += bytes;
  ++calls_;
  lock.unlock();
  const auto finish = [this, bytes, on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
    on_reply(std::move(reply));
    const std::lock_guard finishing(mutex_);
    bytes_ -= bytes;
    shrunk_.notify_all();
  };
  return channel.Call(service, request, finish, timeout);
}

absl::StatusOr<uint64_t> CallWindow::AwaitEmpty(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(shrunk_, lock, [&] { return bytes_ == 0; }, interrupt));
  return calls_;
}

}  // namespace parashard
