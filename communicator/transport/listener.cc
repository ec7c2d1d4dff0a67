#include "communicator/transport/listener.h"

#include "common/random.h"

namespace parashard {
namespace {

void SendTo(Socket& socket, const Buffer& route, Frames frames) {
  frames.insert(frames.begin(), route);
  socket.Send(std::move(frames));
}

}  // namespace

void Responder::Reply(const absl::StatusOr<Message>& reply) const {
  const absl::Status status = reply.ok() ? reply->CheckFrames() : reply.status();
  const proto::EnvelopeT envelope{.kind = proto::Kind::Reply,
                                  .call = call_,
                                  .code = status.raw_code(),
                                  .text = std::string(status.message())};
  SendTo(*socket_, route_, status.ok() ? Seal(envelope, *reply) : Seal(envelope));
}

void Responder::SayWaiting(std::string text) const {
  SendTo(*socket_, route_,
         Seal({.kind = proto::Kind::Waiting, .call = call_, .text = std::move(text)}));
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const Runtime& runtime,
                                                         const Endpoint& endpoint) {
  PS_ASSIGN_OR_RETURN(BoundSocket bound, runtime.network.Bind(endpoint));
  return std::unique_ptr<Listener>(new Listener(runtime, std::move(bound)));
}

Listener::Listener(const Runtime& runtime, BoundSocket bound)
    : bound_(std::move(bound)),
      instance_(UniqueId()),
      presence_(runtime.clock, runtime.timeouts.peer) {}

void Listener::StartHeartbeats(uint64_t lineage) {
  lineage_ = lineage;
  bound_.socket->Start({.on_message = [this](Frames frames) { OnMessage(std::move(frames)); },
                        .on_tick =
                            [this] {
                              presence_.Tick();
                              if (!is_serving_) return;
                              for (const auto& [id, service] : services_) service->Tick();
                            }});
}

void Listener::Serve(std::map<proto::Service, Service*> services) {
  services_ = std::move(services);
  is_serving_ = true;
}

void Listener::Start(std::map<proto::Service, Service*> services) {
  Serve(std::move(services));
  StartHeartbeats(0);
}

void Listener::SetFailed(const absl::Status& failure) { failure_.Cancel(failure); }

void Listener::OnMessage(Frames frames) {
  const Buffer route = frames.front();
  frames.erase(frames.begin());
  absl::StatusOr<Opened> opened = Unseal(std::move(frames));
  if (!opened.ok()) return;  // Without an envelope, there is no call to answer.
  const proto::EnvelopeT& envelope = opened->envelope;
  const Responder responder(*bound_.socket, route, envelope.call);
  if (envelope.version != kProtocolVersion) {
    return responder.Reply(Refused("this server speaks protocol version ", kProtocolVersion,
                                   ", not ", envelope.version));
  }
  presence_.Hear(envelope.client);
  if (envelope.kind == proto::Kind::Ping) {
    return SendTo(*bound_.socket, route,
                  Seal({.kind = proto::Kind::Pong,
                        .text = std::string(failure_.status().message()),
                        .instance = instance_,
                        .host = bound_.shortcut.host,
                        .local_address = bound_.shortcut.address,
                        .lineage = lineage_,
                        .recovering = !is_serving_}));
  }
  // The caller sends it again when a pong tells it to.
  if (!is_serving_ || !failure_.status().ok()) return;
  const auto service = services_.find(envelope.service);
  if (envelope.kind != proto::Kind::Request || service == services_.end()) {
    return responder.Reply(absl::UnimplementedError("this server has no such service"));
  }
  service->second->Handle({envelope.client, std::move(opened->message), responder});
}

}  // namespace parashard
