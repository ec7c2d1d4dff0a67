#include "communicator/transport/calls/responder.h"

#include <utility>

#include "common/text.h"

namespace parashard {

Responder::Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered,
                     std::shared_ptr<Credit> ticket)
    : path_(new Path{call, is_ordered, {}, &socket, std::move(route), std::move(ticket)}) {}

void Responder::Path::Send(Frames frames, const std::shared_ptr<Credit>& held) const {
  if (socket != nullptr) socket->SendHolding(Routed(route, std::move(frames)), held);
}

void Responder::Reply(const absl::StatusOr<Message>& reply) const {
  const absl::Status status =
      reply.ok() && !path_->is_ordered ? reply->CheckFrames() : reply.status();
  OutgoingMessage parcel(ReplyEnvelope(path_->call, status), status.ok() ? *reply : Message());
  const std::lock_guard lock(path_->mutex);
  if (path_->reply) return;
  if (path_->ticket != nullptr) path_->ticket->Answer(status.ok(), parcel.message().size());
  path_->Send(parcel.Wrap(path_->lends), std::exchange(path_->ticket, nullptr));
  if (path_->is_ordered) path_->reply.emplace(std::move(parcel));
}

void Responder::Name(std::string_view operation) const {
  const std::lock_guard lock(path_->mutex);
  if (path_->ticket != nullptr) path_->ticket->Name(operation);
}

void Responder::Park() const {
  const std::lock_guard lock(path_->mutex);
  if (path_->ticket != nullptr) path_->ticket->Free();
}

absl::Status Responder::CheckReplyRoom(size_t bytes) const {
  const std::lock_guard lock(path_->mutex);
  if (path_->ticket == nullptr || bytes <= path_->ticket->reply_room()) return absl::OkStatus();
  return Invalid("the rows asked for have ", Counted(bytes, "byte"), ", but the client expects ",
                 WithCommas(path_->ticket->reply_room()), ": the table has another dim by now");
}

void Responder::SayWaiting(std::string text) const {
  const std::lock_guard lock(path_->mutex);
  path_->Send(Seal({.kind = proto::Kind::Waiting, .call = path_->call, .text = std::move(text)}));
}

}  // namespace parashard
