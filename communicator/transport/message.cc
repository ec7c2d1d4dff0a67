#include "communicator/transport/message.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {

size_t Message::size() const {
  size_t total = header.size();
  for (const Buffer& array : arrays) total += array.size();
  return total;
}

absl::Status Message::CheckFrames() const {
  size_t largest = header.size();
  for (const Buffer& array : arrays) largest = std::max(largest, array.size());
  if (largest <= kMaxFrameBytes) return absl::OkStatus();
  return Invalid("a frame of ", Counted(largest, "byte"), " is over the limit of ",
                 WithCommas(kMaxFrameBytes));
}

Frames Seal(proto::EnvelopeT envelope, const Message& message) {
  envelope.version = kProtocolVersion;
  Frames frames = {Pack(envelope), message.header};
  frames.insert(frames.end(), message.arrays.begin(), message.arrays.end());
  return frames;
}

absl::StatusOr<Opened> Unseal(Frames frames) {
  if (frames.empty()) return Invalid("a message has no envelope");
  Opened opened;
  PS_ASSIGN_OR_RETURN(opened.envelope, Unpack<proto::EnvelopeT>(frames[0], "an envelope"));
  if (frames.size() > 1) {
    opened.message.header = frames[1];
    frames.erase(frames.begin(), frames.begin() + 2);
    opened.message.arrays = std::move(frames);
  }
  return opened;
}

}  // namespace parashard
