#include "tests/fuzz/callers.h"

#include <cstring>
#include <utility>

#include "absl/log/absl_check.h"
#include "communicator/client/operations.h"
#include "communicator/transport/message.h"
#include "proto/table_service_generated.h"
#include "tests/fuzz/conversations.h"

namespace parashard {
namespace {

template <typename Table>
const Table* RootOf(const Buffer& bytes) {
  flatbuffers::Verifier verifier(bytes.As<uint8_t>().data(), bytes.size());
  return verifier.VerifyBuffer<Table>(nullptr) ? flatbuffers::GetRoot<Table>(bytes.data())
                                               : nullptr;
}

}  // namespace

// In place, as packing it anew would repair what the server should have to deal with.
void Callers::PutInSession(const Buffer& request, Session& session, bool numbers) {
  const auto* root = RootOf<proto::TableRequest>(request);
  if (root == nullptr) return;
  auto* fields = flatbuffers::GetMutableRoot<flatbuffers::Table>(request.data());
  uint8_t* id = fields->GetAddressOf(proto::TableRequest::VT_SESSION);
  if (id != nullptr) flatbuffers::WriteScalar(id, session.id);
  proto::TableOperationUnion operation;
  operation.type = root->operation_type();
  auto* sequences =
      fields->GetPointer<flatbuffers::Vector<uint64_t>*>(proto::TableRequest::VT_SEQUENCES);
  if (sequences == nullptr || !IsChange(operation) || !numbers) return;
  for (size_t i = 0; i < sequences->size(); ++i) {
    // The verifier lets a vector pass that is aligned to only 4 bytes.
    const uint64_t number = ++session.changes[root->first_partition() + i];
    std::memcpy(sequences->Data() + i * sizeof(number), &number, sizeof(number));
  }
}

void Callers::Send(const Step& step) {
  Frames frames = FramesOf(step);
  const auto* envelope = frames.empty() ? nullptr : RootOf<proto::Envelope>(frames[0]);
  const uint64_t client = envelope != nullptr ? envelope->client() : 0;
  if (envelope != nullptr && envelope->service() == proto::Service::Tables && frames.size() > 1 &&
      ActionOf(step) != kVerbatim) {
    PutInSession(frames[1], sessions_[client], ActionOf(step) != kOwnSequence);
  }
  frames.insert(frames.begin(), Buffer::CopyOf<uint64_t>({&client, 1}));
  ++unanswered_;
  wire_.Deliver(std::move(frames));
}

void Callers::Receive() {
  for (Frames& frames : std::exchange(wire_.sent, {})) {
    Session& session = sessions_[frames[0].As<uint64_t>()[0]];
    frames.erase(frames.begin());
    const absl::StatusOr<ReceivedMessage> opened = DecodeMessage(std::move(frames));
    ABSL_CHECK_OK(opened.status());
    const proto::EnvelopeT& envelope = opened->envelope;
    if (envelope.kind == proto::Kind::Reply || envelope.kind == proto::Kind::Pong) --unanswered_;
    first_error_.Update({static_cast<absl::StatusCode>(envelope.code), envelope.text});
    const auto* reply = RootOf<proto::TableReply>(opened->message.header);
    if (envelope.kind == proto::Kind::Reply && reply != nullptr && reply->session() != 0 &&
        reply->session() != session.id) {
      session = {reply->session()};
    }
  }
}

absl::Status Callers::first_error() const {
  if (!first_error_.ok() || unanswered_ <= 0) return first_error_;
  return absl::UnavailableError(absl::StrCat(unanswered_, " messages got no answer"));
}

}  // namespace parashard
