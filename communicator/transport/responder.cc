#include "communicator/transport/responder.h"

#include <utility>

namespace parashard {

Responder::Responder(Socket& socket, Buffer route, uint64_t call, bool is_ordered)
    : path_(new Path{call, is_ordered, {}, &socket, std::move(route)}) {}

void Responder::Path::Send(Frames frames) const {
  frames.insert(frames.begin(), route);
  if (socket != nullptr) socket->Send(std::move(frames));
}

void Responder::Reply(const absl::StatusOr<Message>& reply) const {
  const absl::Status status =
      reply.ok() && !path_->is_ordered ? reply->CheckFrames() : reply.status();
  const proto::EnvelopeT envelope{.kind = proto::Kind::Reply,
                                  .call = path_->call,
                                  .code = status.raw_code(),
                                  .text = std::string(status.message())};
  Parcel parcel(envelope, status.ok() ? *reply : Message());
  const std::lock_guard lock(path_->mutex);
  if (path_->reply) return;
  path_->Send(parcel.Wrap(path_->lends));
  if (path_->is_ordered) path_->reply.emplace(std::move(parcel));
}

void Responder::SayWaiting(std::string text) const {
  const std::lock_guard lock(path_->mutex);
  path_->Send(Seal({.kind = proto::Kind::Waiting, .call = path_->call, .text = std::move(text)}));
}

}  // namespace parashard
