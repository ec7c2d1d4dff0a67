#include "communicator/transport/listener.h"

#include "common/random.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const Runtime& runtime,
                                                         const Endpoint& endpoint) {
  PS_ASSIGN_OR_RETURN(BoundSocket bound, runtime.network.Bind(endpoint));
  return std::unique_ptr<Listener>(new Listener(runtime, std::move(bound)));
}

Listener::Listener(const Runtime& runtime, BoundSocket bound)
    : bound_(std::move(bound)),
      instance_(UniqueId()),
      presence_(runtime.clock, runtime.timeouts.peer),
      ordered_(*bound_.socket, [this](proto::Service service, Request request) {
        Deliver(service, std::move(request));
      }) {}

void Listener::StartHeartbeats(uint64_t lineage) {
  lineage_ = lineage;
  bound_.socket->Start({.on_message = [this](Frames frames) { OnMessage(std::move(frames)); },
                        .on_tick =
                            [this] {
                              presence_.Tick();
                              ordered_.Sweep(presence_);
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
  const auto responder = [&] { return Responder(*bound_.socket, route, envelope.call); };
  if (envelope.version != kProtocolVersion) {
    return responder().Reply(Refused("this server speaks protocol version ", kProtocolVersion,
                                     ", not ", envelope.version));
  }
  presence_.Hear(envelope.client);
  const bool takes_calls = is_serving_ && failure_.status().ok();
  if (envelope.kind == proto::Kind::Ping) {
    Frames pong = Seal({.kind = proto::Kind::Pong,
                        .text = std::string(failure_.status().message()),
                        .instance = instance_,
                        .host = bound_.shortcut.host,
                        .local_address = bound_.shortcut.address,
                        .lineage = lineage_,
                        .recovering = !is_serving_,
                        .closing = is_closing_});
    pong.insert(pong.begin(), route);
    bound_.socket->Send(std::move(pong));
    if (takes_calls && envelope.ordered) ordered_.OnPing(envelope);
    return;
  }
  // The caller sends it again when a pong tells it to.
  if (!takes_calls) return;
  if (envelope.ordered) return ordered_.OnCall(route, *std::move(opened));
  if (envelope.kind != proto::Kind::Request) return;
  Deliver(envelope.service, {envelope.client, std::move(opened->message), responder()});
}

void Listener::Deliver(proto::Service service, Request request) {
  const auto found = services_.find(service);
  if (found == services_.end()) {
    return request.responder.Reply(absl::UnimplementedError("this server has no such service"));
  }
  found->second->Handle(std::move(request));
}

}  // namespace parashard
