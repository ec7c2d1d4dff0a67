#include "communicator/transport/calls/responder.h"

#include <utility>

#include "common/text.h"

namespace parashard {

Responder::Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered,
                     std::shared_ptr<Credit> credit)
    : path_(new Path{call, is_ordered, {}, &socket, std::move(route), std::move(credit)}) {}

void Responder::Path::Send(Frames frames, const std::shared_ptr<Credit>& held) const {
  if (socket != nullptr) socket->SendHolding(WithRoute(route, std::move(frames)), held);
}

void Responder::Reply(const absl::StatusOr<Message>& reply) const {
  const absl::Status status =
      reply.ok() && !path_->is_ordered ? reply->CheckFrames() : reply.status();
  OutgoingMessage outgoing(ReplyEnvelope(path_->call, status), status.ok() ? *reply : Message());
  const std::lock_guard lock(path_->mutex);
  if (path_->reply) return;
  if (path_->credit != nullptr) path_->credit->Answer(status.ok(), outgoing.message().size());
  path_->Send(outgoing.Encode(path_->by_reference), std::exchange(path_->credit, nullptr));
  if (path_->is_ordered) path_->reply.emplace(std::move(outgoing));
}

void Responder::Name(std::string_view operation) const {
  const std::lock_guard lock(path_->mutex);
  if (path_->credit != nullptr) path_->credit->SetOperation(operation);
}

void Responder::ReleaseCredit() const {
  const std::lock_guard lock(path_->mutex);
  if (path_->credit != nullptr) path_->credit->Release();
}

absl::Status Responder::CheckReplySize(size_t bytes) const {
  const std::lock_guard lock(path_->mutex);
  if (path_->credit == nullptr || bytes <= path_->credit->reply_limit()) return absl::OkStatus();
  return Invalid("the rows asked for have ", Counted(bytes, "byte"), ", but the client expects ",
                 WithCommas(path_->credit->reply_limit()), ": the table has another dim by now");
}

Buffer Responder::Allocate(size_t bytes) const {
  const std::lock_guard lock(path_->mutex);
  return path_->socket != nullptr ? path_->socket->Allocate(path_->route, bytes)
                                  : Buffer::Allocate(bytes);
}

void Responder::ReportWaiting(std::string text) const {
  const std::lock_guard lock(path_->mutex);
  path_->Send(
      EncodeMessage({.kind = proto::Kind::Waiting, .call = path_->call, .text = std::move(text)}));
}

}  // namespace parashard
