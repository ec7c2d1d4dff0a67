#include "communicator/rpc/call_window.h"

#include <utility>

#include "common/text.h"

namespace parashard {

absl::StatusOr<uint64_t> CallInWindow(SendWindow& window, const Clock& clock, Channel& channel,
                                      proto::Service service, Message request,
                                      const CallOptions& options, uint32_t depth,
                                      Channel::ReplyCallback on_reply) {
  // This bounds the number of small calls too, at 16,384.
  constexpr size_t kOverhead = 16 << 10;
  std::optional<Seconds> time_left = options.timeout;
  const Seconds start = clock.Now();
  const auto while_blocked = [&] {
    if (options.interrupt) PS_RETURN_IF_ERROR(options.interrupt());
    if (time_left) time_left = *options.timeout - (clock.Now() - start);
    if (!time_left || *time_left > Seconds(0)) return absl::OkStatus();
    return absl::DeadlineExceededError(absl::StrCat(channel.peer(),
                                                    " was still busy with earlier calls after ",
                                                    FormatSeconds(*options.timeout)));
  };
  PS_ASSIGN_OR_RETURN(const uint64_t sequence,
                      window.Acquire(request.size() + kOverhead, std::cref(while_blocked), depth));
  const auto finish = [&window, sequence,
                       on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
    on_reply(std::move(reply));
    window.Release(sequence);
  };
  request.copies_on_send = true;
  return channel.Call(service, request, finish, time_left);
}

}  // namespace parashard
