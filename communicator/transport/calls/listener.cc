#include "communicator/transport/calls/listener.h"

#include <thread>

#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "proto/status_generated.h"

namespace parashard {
namespace {

Buffer EncodeStatus(const Metrics& metrics) {
  proto::ServerStatusT status;
  status.health = kHealthNames[static_cast<size_t>(metrics.health())];
  for (const auto& readings : metrics.Published()) {
    status.waits.insert(status.waits.end(), readings->waits.begin(), readings->waits.end());
    for (const auto& [metric, labels, value] : readings->values) {
      proto::SampleT& sample = *status.samples.emplace_back(std::make_unique<proto::SampleT>());
      sample = {.name = std::string(metric.name), .value = value, .time = readings->time.count()};
      for (const auto& [name, text] : labels)
        sample.labels.insert(sample.labels.end(), {name, text});
    }
  }
  return Pack(status);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const Runtime& runtime,
                                                         const Endpoint& endpoint) {
  PS_ASSIGN_OR_RETURN(BoundSocket bound, runtime.network.Bind(endpoint));
  return std::unique_ptr<Listener>(new Listener(runtime, std::move(bound)));
}

Listener::Listener(const Runtime& runtime, BoundSocket bound)
    : runtime_(runtime),
      bound_(std::move(bound)),
      instance_(UniqueId()),
      presence_(runtime.clock, runtime.timeouts.peer),
      ordered_(*bound_.socket, [this](proto::Service service, Request request) {
        Deliver(service, std::move(request));
      }) {}

void Listener::StartHeartbeats(uint64_t lineage) {
  lineage_ = lineage;
  bound_.socket->Start({.on_message = [this](Frames frames) { OnMessage(std::move(frames)); },
                        .on_tick = [this] { OnTick(); },
                        .on_disconnect =
                            [this](int connection) {
                              if (intake_) intake_->Forget(connection);
                            },
                        .on_nudge = [this] { intake_->Invite(); }});
}

void Listener::Serve(std::map<proto::Service, Service*> services, Health health) {
  services_ = std::move(services);
  is_serving_ = true;
  runtime_.metrics->Become(health);
}

void Listener::Start(std::map<proto::Service, Service*> services) {
  Serve(std::move(services));
  StartHeartbeats(0);
}

void Listener::SetFailed(const absl::Status& failure) {
  failure_.Cancel(failure);
  if (intake_) runtime_.metrics->Become(Health::kFailed);
}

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
  if (envelope.kind == proto::Kind::Ping) return OnPing(route, envelope);
  presence_.Hear(envelope.client);
  // The caller sends it again when a pong tells it to.
  if (!takes_calls()) return;
  if (envelope.ordered && intake_) {
    return responder().Reply(Refused("this is a table server, and takes no such calls"));
  }
  if (envelope.ordered) return ordered_.OnCall(route, *std::move(opened));
  if (envelope.kind == proto::Kind::Decline && intake_)
    return intake_->Decline(route, envelope.call);
  if (envelope.kind != proto::Kind::Request && envelope.kind != proto::Kind::Reminder) return;
  const std::shared_ptr<Credit> ticket = intake_ ? intake_->Admit(route, *opened) : nullptr;
  if (intake_ ? ticket == nullptr : envelope.kind != proto::Kind::Request) return;
  const Responder paced(*bound_.socket, route, envelope.call, /*is_ordered=*/false, ticket);
  Deliver(envelope.service, {envelope.client, std::move(opened->message), paced});
}

void Listener::OnPing(const Buffer& route, const proto::EnvelopeT& ping) {
  proto::EnvelopeT pong{.kind = proto::Kind::Pong,
                        .text = std::string(failure_.status().message()),
                        .instance = instance_,
                        .host = bound_.shortcut.host,
                        .local_address = bound_.shortcut.address,
                        .lineage = lineage_,
                        .recovering = !is_serving_,
                        .closing = is_closing_,
                        .allowance = intake_ ? intake_->allowance() : 0};
  Message status;
  if (ping.wants_status) {
    if (intake_) status.header = EncodeStatus(*runtime_.metrics);
  } else if (bound_.socket->is_crowded() && !presence_.IsAlive(ping.client)) {
    pong.code = static_cast<int>(absl::StatusCode::kResourceExhausted);
    pong.text = absl::StrCat("has ", Counted(bound_.socket->connections(), "connection"),
                             ", and takes no more clients. Use fewer, or raise its limit of open "
                             "files (ulimit -n).");
  } else {
    presence_.Hear(ping.client);
    if (takes_calls() && ping.ordered && !intake_) ordered_.OnPing(ping);
  }
  bound_.socket->Send(Routed(route, Seal(std::move(pong), status)));
}

void Listener::OnTick() {
  presence_.Tick();
  ordered_.Sweep(presence_);
  has_connections_ = bound_.socket->connections() > 0;
  if (intake_) intake_->Tick();
  if (intake_ && presence_.now() >= next_report_) {
    next_report_ = presence_.now() + runtime_.timeouts.heartbeat();
    Readings readings{.time = runtime_.clock.Now()};
    intake_->Report(readings);
    readings.Add({"server_connections", "Connections of clients, each of which has two or four."},
                 bound_.socket->connections());
    readings.Add({"server_uptime_seconds", "Time since the server's start."},
                 presence_.now().count());
    runtime_.metrics->Publish("requests", std::move(readings));
  }
  if (!is_serving_) return;
  for (const auto& [id, service] : services_) service->Tick();
}

template <typename Condition>
bool Listener::AwaitWithin(Seconds patience, Condition condition) const {
  const Seconds end = runtime_.clock.Now() + patience;
  while (!condition() && runtime_.clock.Now() < end) std::this_thread::sleep_for(Seconds(0.002));
  return condition();
}

void Listener::Drain() {
  // Kubernetes and Slurm give a process 30 seconds.
  constexpr Seconds kPatience(25);
  runtime_.metrics->Become(Health::kDraining);
  SetClosing();
  intake_->Close();
  if (!AwaitWithin(kPatience, [&] { return intake_->is_idle() || !failure_.status().ok(); })) {
    runtime_.log("stopping with requests that were not answered within " +
                 FormatSeconds(kPatience));
  }
}

void Listener::Linger() const {
  // A new connection is counted only a few ticks later.
  std::this_thread::sleep_for(Seconds(0.1));
  AwaitWithin(2 * runtime_.timeouts.heartbeat(), [&] { return !has_connections_; });
}

void Listener::Deliver(proto::Service service, Request request) {
  const auto found = services_.find(service);
  if (found == services_.end()) {
    return request.responder.Reply(absl::UnimplementedError("this server has no such service"));
  }
  found->second->Handle(std::move(request));
}

}  // namespace parashard
