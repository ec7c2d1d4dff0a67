#include "communicator/transport/message.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/transport/error_subject.h"

namespace parashard {
namespace {

Frames Rejoin(Frames frames, const std::vector<uint32_t>& continuations) {
  if (continuations.empty()) return frames;
  Frames arrays;
  for (size_t first = 0, end = 1; first < frames.size(); first = end++) {
    while (end < frames.size() && std::ranges::binary_search(continuations, end)) ++end;
    arrays.push_back(Buffer::Join(std::span(frames).subspan(first, end - first)));
  }
  return arrays;
}

}  // namespace

absl::Status CheckCallSize(uint64_t request_bytes, uint64_t reply_bytes) {
  const uint64_t larger = std::max(request_bytes, reply_bytes);
  if (larger <= kMaxMessageBytes) return absl::OkStatus();
  return Invalid(larger == request_bytes ? "a request" : "a reply", " of ", Counted(larger, "byte"),
                 " is over the limit of ", FormatBytes(kMaxMessageBytes),
                 " for one server. Send fewer keys at a time, or use more servers");
}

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

proto::EnvelopeT ReplyEnvelope(uint64_t call, const absl::Status& status) {
  return {.kind = proto::Kind::Reply,
          .call = call,
          .code = status.raw_code(),
          .text = std::string(status.message()),
          .subject = status.ok() ? "" : SubjectOf(status)};
}

Frames EncodeMessage(proto::EnvelopeT envelope, const Message& message) {
  envelope.version = kProtocolVersion;
  Frames frames = {Buffer(), message.header};
  for (const Buffer& array : message.arrays) {
    frames.push_back(array.Clip(0, kMaxFrameBytes));
    for (size_t done = kMaxFrameBytes; done < array.size(); done += kMaxFrameBytes) {
      envelope.continuations.push_back(frames.size() - 2);
      frames.push_back(array.Clip(done, kMaxFrameBytes));
    }
  }
  frames[0] = Pack(envelope);
  return frames;
}

absl::StatusOr<ReceivedMessage> DecodeMessage(Frames frames) {
  if (frames.empty()) return Invalid("a message has no envelope");
  ReceivedMessage opened;
  PS_ASSIGN_OR_RETURN(opened.envelope, Unpack<proto::EnvelopeT>(frames[0], "an envelope"));
  if (frames.size() > 1) {
    opened.message.header = frames[1];
    frames.erase(frames.begin(), frames.begin() + 2);
    opened.message.arrays = Rejoin(std::move(frames), opened.envelope.continuations);
  }
  return opened;
}

}  // namespace parashard
