#include "communicator/transport/calls/listener.h"

#include <thread>

#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "proto/status_generated.h"

namespace parashard {
namespace {

constexpr char kMetricsPart[] = "requests";

Buffer EncodeStatus(const Metrics& metrics) {
  proto::ServerStatusT status;
  status.health = kHealthNames[static_cast<size_t>(metrics.health())];
  for (const auto& collected : metrics.Published()) {
    status.waits.insert(status.waits.end(), collected->waits.begin(), collected->waits.end());
    for (const auto& [metric, labels, value] : collected->values) {
      proto::SampleT& sample = *status.samples.emplace_back(std::make_unique<proto::SampleT>());
      sample = {.name = std::string(metric.name), .value = value, .time = collected->time.count()};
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
      liveness_(runtime.clock, runtime.timeouts.peer),
      ordered_(*bound_.socket, [this](proto::Service service, Request request) {
        Deliver(service, std::move(request));
      }) {}

Listener::~Listener() {
  Stop();
  if (window_) runtime_.metrics->SetCollector(kMetricsPart, nullptr);
}

void Listener::EnableFlowControl(size_t window_bytes, std::unique_ptr<Executor> status_executor) {
  window_.emplace(runtime_, *bound_.socket, window_bytes);
  bound_.socket->UseLinks(window_bytes);
  status_executor_ = std::move(status_executor);
  runtime_.metrics->SetCollector(kMetricsPart, [this] {
    CollectedMetrics collected{.time = runtime_.clock.Now()};
    window_->Report(collected);
    collected.Add({"server_connections", "Connections of clients, each of which has two or four."},
                  connections_);
    collected.Add({"server_uptime_seconds", "Time since the server's start."},
                  liveness_.now().count());
    return collected;
  });
}

void Listener::StartHeartbeats(uint64_t lineage) {
  lineage_ = lineage;
  bound_.socket->Start({.on_message = [this](Frames frames) { OnMessage(std::move(frames)); },
                        .on_tick = [this] { OnTick(); },
                        .on_disconnect =
                            [this](int connection) {
                              if (window_) window_->Forget(connection);
                            },
                        .on_wake = [this] { window_->SendGrants(); },
                        .on_notice = [this](const std::string& text) { runtime_.log(text); }});
}

void Listener::Serve(std::map<proto::Service, Service*> services, Health health) {
  services_ = std::move(services);
  is_serving_ = true;
  runtime_.metrics->AdvanceHealth(health);
}

void Listener::Start(std::map<proto::Service, Service*> services) {
  Serve(std::move(services));
  StartHeartbeats(0);
}

void Listener::SetFailed(const absl::Status& failure) {
  failure_.Cancel(failure);
  if (window_) runtime_.metrics->AdvanceHealth(Health::kFailed);
}

void Listener::OnMessage(Frames frames) {
  const Buffer route = frames.front();
  frames.erase(frames.begin());
  absl::StatusOr<ReceivedMessage> opened = DecodeMessage(std::move(frames));
  if (!opened.ok()) return;  // Without an envelope, there is no call to answer.
  const proto::EnvelopeT& envelope = opened->envelope;
  const auto responder = [&] { return Responder(*bound_.socket, route, envelope.call); };
  if (envelope.version != kProtocolVersion) {
    return responder().Reply(Refused("this server speaks protocol version ", kProtocolVersion,
                                     ", not ", envelope.version));
  }
  if (envelope.kind == proto::Kind::Ping) return OnPing(route, envelope);
  liveness_.MarkAlive(envelope.client);
  // The caller sends it again when a pong tells it to.
  if (!takes_calls()) return;
  if (envelope.ordered && window_) {
    return responder().Reply(Refused("this is a table server, and takes no such calls"));
  }
  if (envelope.ordered) return ordered_.OnCall(route, *std::move(opened));
  if (envelope.kind == proto::Kind::Decline && window_)
    return window_->Decline(route, envelope.call);
  if (envelope.kind != proto::Kind::Request && envelope.kind != proto::Kind::CreditRequest) return;
  const bool needs_credit = window_ && NeedsCredit(envelope.service);
  const std::shared_ptr<Credit> credit = needs_credit ? window_->Admit(route, *opened) : nullptr;
  if (needs_credit ? credit == nullptr : envelope.kind != proto::Kind::Request) return;
  const Responder with_credit(*bound_.socket, route, envelope.call, /*is_ordered=*/false, credit);
  Deliver(envelope.service, {envelope.client, std::move(opened->message), with_credit});
}

void Listener::OnPing(const Buffer& route, const proto::EnvelopeT& ping) {
  proto::EnvelopeT pong{.kind = proto::Kind::Pong,
                        .text = std::string(failure_.status().message()),
                        .instance = instance_,
                        .host = bound_.local_address.host,
                        .local_address = bound_.local_address.address,
                        .lineage = lineage_,
                        .recovering = !is_serving_,
                        .closing = is_closing_,
                        .initial_credit = window_ ? window_->initial_credit() : 0};
  if (ping.wants_status) {
    if (window_) return PostStatus(route, pong);
  } else if (bound_.socket->is_over_limit() && !liveness_.IsAlive(ping.client)) {
    pong.code = static_cast<int>(absl::StatusCode::kResourceExhausted);
    pong.text = absl::StrCat("has ", Counted(bound_.socket->connections(), "connection"),
                             ", and takes no more clients. Use fewer, or raise its limit of open "
                             "files (ulimit -n).");
  } else {
    liveness_.MarkAlive(ping.client);
    if (takes_calls() && ping.ordered && !window_) ordered_.OnPing(ping);
  }
  bound_.socket->Send(WithRoute(route, EncodeMessage(std::move(pong))));
}

void Listener::PostStatus(const Buffer& route, const proto::EnvelopeT& pong) {
  // A ping beyond these is dropped, and its sender pings again.
  constexpr int kMaxQueued = 256;
  if (queued_status_pings_ >= kMaxQueued) return;
  ++queued_status_pings_;
  status_executor_->Post([this, route, pong] {
    --queued_status_pings_;
    bound_.socket->Send(WithRoute(route, EncodeMessage(pong, {EncodeStatus(*runtime_.metrics)})));
  });
}

void Listener::OnTick() {
  liveness_.Tick();
  ordered_.Sweep(liveness_);
  connections_ = bound_.socket->connections();
  if (window_) window_->Tick();
  if (!is_serving_) return;
  for (const auto& [id, service] : services_) service->Tick();
}

template <typename Condition>
bool Listener::AwaitWithin(Seconds timeout, Condition condition) const {
  const Seconds end = runtime_.clock.Now() + timeout;
  while (!condition() && runtime_.clock.Now() < end) std::this_thread::sleep_for(Seconds(0.002));
  return condition();
}

void Listener::Drain() {
  // Kubernetes and Slurm give a process 30 seconds.
  constexpr Seconds kTimeout(25);
  runtime_.metrics->AdvanceHealth(Health::kDraining);
  SetClosing();
  window_->Close();
  if (!AwaitWithin(kTimeout, [&] { return window_->is_idle() || !failure_.status().ok(); })) {
    runtime_.log("stopping with requests that were not answered within " + FormatSeconds(kTimeout));
  }
}

void Listener::Linger() const {
  // A new connection is counted only a few ticks later.
  std::this_thread::sleep_for(Seconds(0.1));
  AwaitWithin(2 * runtime_.timeouts.heartbeat(), [&] { return connections_ == 0; });
}

void Listener::Deliver(proto::Service service, Request request) {
  const auto found = services_.find(service);
  if (found == services_.end()) {
    return request.responder.Reply(absl::UnimplementedError("this server has no such service"));
  }
  found->second->Handle(std::move(request));
}

}  // namespace parashard
