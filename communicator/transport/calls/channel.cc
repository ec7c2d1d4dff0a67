#include "communicator/transport/calls/channel.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/concurrency/completion.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/transport/flow_control/credit.h"
#include "prometheus/counter.h"

namespace parashard {

Channel::Channel(const Runtime& runtime, std::string_view name, Endpoint endpoint,
                 ChannelOptions options)
    : runtime_(runtime),
      peer_(options.locate ? std::string(name)
                           : absl::StrCat(name, " (", endpoint.ToString(), ")")),
      options_(std::move(options)),
      id_(options_.client != 0 ? options_.client : UniqueId()),
      endpoint_(std::move(endpoint)),
      time_(runtime.clock, runtime.timeouts.peer / 4),
      next_notice_(runtime.timeouts.peer / 3),
      next_call_(options_.first_call) {}

Channel::~Channel() {
  Abort(Error(absl::StatusCode::kCancelled, "was disconnected"));
  // After the abort, no event opens a socket.
  timer_.reset();
  if (heartbeats_ != nullptr) heartbeats_->Stop();
  if (calls_ != nullptr) calls_->Stop();
}

void Channel::Connect() {
  std::unique_lock lock(mutex_);
  const absl::Status opened = failure_.ok() ? Open() : failure_;
  lock.unlock();
  if (!opened.ok()) Fail(opened, /*notify=*/true);
}

uint64_t Channel::Call(proto::Service service, const Message& request, ReplyCallback on_reply,
                       std::optional<Seconds> deadline) {
  std::unique_lock lock(mutex_);
  const absl::Status opened = failure_.ok() ? Open() : failure_;
  const absl::Status ready = opened.ok() && !options_.is_ordered ? request.CheckFrames() : opened;
  if (!ready.ok()) {
    lock.unlock();
    if (!opened.ok()) Fail(opened, /*notify=*/true);
    on_reply(ready);
    return 0;
  }
  const uint64_t number = next_call_++;
  OutgoingMessage outgoing({.kind = proto::Kind::Request,
                            .client = id_,
                            .call = number,
                            .service = service,
                            .ordered = options_.is_ordered,
                            .answered = std::exchange(answered_, {}),
                            .reply_bytes = request.reply_bytes},
                           request);
  if (deadline) time_.Tick();  // Or it would pass up to a tick early.
  const Seconds interval = runtime_.timeouts.resend;
  PendingCall call{std::move(outgoing),
                   std::move(on_reply),
                   time_.now() + interval,
                   interval,
                   time_.now(),
                   deadline};
  pending_.emplace(number, std::move(call));
  credit_.Add(number, NeedsCredit(service) ? CallCost(request.size(), request.reply_bytes) : 0);
  SendQueued();
  return number;
}

Future<absl::StatusOr<Message>> Channel::Start(proto::Service service, const Message& request,
                                               std::optional<Seconds> deadline) {
  Future<absl::StatusOr<Message>> reply;
  Call(
      service, request, [reply](absl::StatusOr<Message> result) { reply.Set(std::move(result)); },
      deadline);
  return reply;
}

void Channel::Cancel(uint64_t call, const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  const auto found = pending_.find(call);
  if (found == pending_.end()) return;
  const PendingCall pending = Take(found);
  lock.unlock();
  pending.on_reply(reason);
}

void Channel::CancelAll(const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  const std::map<uint64_t, PendingCall> calls = std::exchange(pending_, {});
  for (const auto& [number, call] : calls) credit_.Remove(number);
  lock.unlock();
  for (const auto& [number, call] : calls) call.on_reply(reason);
}

void Channel::Abort(const absl::Status& reason) { Fail(reason, /*notify=*/false); }

Buffer Channel::Allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return calls_ != nullptr ? calls_->Allocate({}, bytes) : Buffer::Allocate(bytes);
}

std::shared_ptr<Poller> Channel::poller() {
  const std::lock_guard lock(mutex_);
  return calls_;
}

Seconds Channel::silence() {
  const std::lock_guard lock(mutex_);
  return time_.now() - last_heard_;
}

absl::Status Channel::Open() {
  if (timer_ != nullptr) return absl::OkStatus();
  time_.Tick();
  last_heard_ = time_.now();
  PS_RETURN_IF_ERROR(options_.locate ? Relocate() : OpenHeartbeats());
  timer_ = runtime_.network.StartTimer([this] { OnTick(); });
  return absl::OkStatus();
}

absl::Status Channel::Relocate() {
  PS_ASSIGN_OR_RETURN(const std::optional<Endpoint> located, options_.locate());
  if (!located || (heartbeats_ != nullptr && *located == endpoint_)) return absl::OkStatus();
  endpoint_ = *located;
  // It may come back to a server that it has left.
  past_instances_.clear();
  return OpenHeartbeats();
}

absl::Status Channel::OpenHeartbeats() {
  auto socket = runtime_.network.Connect(endpoint_, {});
  if (!socket.ok()) return Named(socket.status());
  heartbeats_ = *std::move(socket);
  heartbeats_->Start(
      {.on_message = [this](Frames frames) { OnMessage(*heartbeats_, std::move(frames)); },
       .on_reconnect =
           [this] {
             const std::lock_guard lock(mutex_);
             Ping();
           },
       .on_unreachable = options_.on_unreachable,
       .on_refusal =
           [this](const absl::Status& why) {
             Fail(Error(why.code(), absl::StrCat("refused this process: ", why.message(), ".")),
                  /*notify=*/true);
           },
       .on_suspected_refusal =
           [this](const absl::Status& why) {
             runtime_.log(absl::StrCat(peer_, " now refuses this process: ", why.message(), "."));
           }});
  Ping();
  return absl::OkStatus();
}

absl::StatusOr<bool> Channel::OnPong(const proto::EnvelopeT& pong) {
  if (past_instances_.contains(pong.instance)) return false;
  if (pong.code != 0) return Error(absl::StatusCode::kResourceExhausted, pong.text);
  const bool is_another = instance_ != 0 && pong.instance != instance_;
  const bool needs_same_state = options_.on_loss == OnLoss::kFail;
  if (is_another && needs_same_state && (lineage_ == 0 || pong.lineage != lineage_)) {
    return Error(absl::StatusCode::kDataLoss, "was restarted and has lost what it held");
  }
  if (!pong.text.empty()) {
    absl::Status failed = Error(absl::StatusCode::kUnavailable, "has failed: " + pong.text);
    if (needs_same_state && pong.lineage == 0) return failed;
    if (std::exchange(last_failure_, pong.text) != pong.text) runtime_.log(failed.message());
    return false;
  }
  last_heard_ = time_.now();
  next_notice_ = runtime_.timeouts.peer / 3;
  if (pong.recovering || (pong.closing && instance_ == 0 && !options_.has_started)) {
    // Pings again soon, so that calls do not wait a whole heartbeat for the server.
    next_ping_ = std::min(next_ping_, time_.now() + Seconds(0.05));
    return false;
  }
  credit_.set_initial_credit(options_.is_ordered ? 0 : pong.initial_credit);
  if (pong.instance == instance_) return false;
  if (is_another) {
    past_instances_.insert(instance_);
    if (needs_same_state) runtime_.log(absl::StrCat(peer_, " was restarted, and has recovered"));
  }
  PS_RETURN_IF_ERROR(OpenCalls(pong));
  return is_another;
}

// Each run of a server has an ipc:// path of its own.
absl::Status Channel::OpenCalls(const proto::EnvelopeT& pong) {
  auto connected = runtime_.network.Connect(endpoint_, {pong.host, pong.local_address});
  if (!connected.ok()) return Named(connected.status());
  calls_ = *std::move(connected);
  instance_ = pong.instance;
  lineage_ = pong.lineage;
  last_failure_.clear();
  if (options_.uses_link) calls_->UseLinks(0);
  calls_->Start(
      {.on_message = [this,
                      &socket = *calls_](Frames frames) { OnMessage(socket, std::move(frames)); },
       .on_reconnect =
           [this] {
             const std::lock_guard lock(mutex_);
             SendPending();
           },
       .on_notice =
           [this](const std::string& text) { runtime_.log(absl::StrCat(peer_, " ", text)); }});
  SendPending();
  return absl::OkStatus();
}

void Channel::OnMessage(Socket& socket, Frames frames) {
  absl::StatusOr<ReceivedMessage> opened = DecodeMessage(std::move(frames));
  if (!opened.ok()) return Fail(Named(opened.status()), /*notify=*/true);
  const proto::EnvelopeT& envelope = opened->envelope;
  if (envelope.version != kProtocolVersion) {
    return Fail(Error(absl::StatusCode::kFailedPrecondition,
                      absl::StrCat("speaks protocol version ", envelope.version,
                                   ", and this process version ", kProtocolVersion,
                                   ". Run one release of parashard everywhere.")),
                /*notify=*/true);
  }

  if (options_.on_status) {
    {
      const std::lock_guard lock(mutex_);
      last_heard_ = time_.now();
    }
    return options_.on_status(*opened);
  }
  const bool is_whole = CopyReferencedArrays(socket, *opened);

  std::unique_lock lock(mutex_);
  if (!failure_.ok()) return;
  if (envelope.kind == proto::Kind::Pong) {
    // A pong may replace the socket for calls, which one of its own events must not do.
    if (&socket != heartbeats_.get()) return;
    const absl::StatusOr<bool> restarted = OnPong(envelope);
    lock.unlock();
    if (!restarted.ok()) return Fail(restarted.status(), /*notify=*/true);
    if (*restarted && options_.on_restart) options_.on_restart();
    return;
  }
  last_heard_ = time_.now();
  const auto call = pending_.find(envelope.call);
  const auto decline = [&] {
    socket.Send(
        EncodeMessage({.kind = proto::Kind::Decline, .client = id_, .call = envelope.call}));
  };
  if (call == pending_.end()) return envelope.kind == proto::Kind::Grant ? decline() : void();
  if (envelope.kind == proto::Kind::Waiting) {
    lock.unlock();
    return runtime_.log(envelope.text);
  }
  is_local_ = options_.is_ordered && socket.is_sender_local();
  if (envelope.kind == proto::Kind::Grant || envelope.kind == proto::Kind::Resend || !is_whole) {
    can_use_references_ &= is_whole && envelope.accepts_references;
    if (calls_ == nullptr) return;
    if (const std::vector<uint64_t> again = credit_.OnGrant(call->first); !again.empty()) {
      decline();
      for (const uint64_t number : again) Send({number, /*needs_grant=*/true});
      return;
    }
    call->second.request.envelope().has_grant = true;
    call->second.resend_at = time_.now() + call->second.resend_interval;
    Send(call->second);
    call->second.request.envelope().has_grant = false;
    return SendQueued();
  }
  if (options_.is_ordered) answered_.push_back(envelope.call);
  const ReplyCallback on_reply = Take(call).on_reply;
  lock.unlock();
  if (envelope.code == 0) return on_reply(std::move(opened->message));
  on_reply(
      ErrorAbout(envelope.subject, static_cast<absl::StatusCode>(envelope.code), envelope.text));
}

void Channel::OnTick() {
  std::unique_lock lock(mutex_);
  if (!failure_.ok()) return;
  time_.Tick();
  absl::Status lost = options_.locate ? Relocate() : absl::OkStatus();
  lost.Update(CheckSilence());
  if (!lost.ok()) {
    lock.unlock();
    return Fail(lost, /*notify=*/true);
  }
  const Seconds now = time_.now();
  if (now >= next_ping_ && heartbeats_ != nullptr) Ping();

  std::vector<PendingCall> expired;
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    PendingCall& call = entry->second;
    if (call.deadline && now - call.sent_at >= *call.deadline) {
      expired.push_back(Take(entry++));
      continue;
    }
    if (calls_ != nullptr && now >= call.resend_at) {
      // An ordered call may be large and run for long, so it is resent only if the server asks.
      if (options_.is_ordered) {
        calls_->Send(EncodeMessage(
            {.kind = proto::Kind::Probe, .client = id_, .call = entry->first, .ordered = true}));
      } else {
        Resend(entry->first);
      }
      call.resend_interval = std::min(2 * call.resend_interval, 8 * runtime_.timeouts.resend);
      call.resend_at = now + call.resend_interval;
    }
    ++entry;
  }
  lock.unlock();
  for (const PendingCall& call : expired) {
    call.on_reply(Error(absl::StatusCode::kDeadlineExceeded,
                        "did not answer within " + FormatSeconds(*call.deadline)));
  }
}

absl::Status Channel::CheckSilence() {
  const Seconds silence = time_.now() - last_heard_;
  const Timeouts& timeouts = runtime_.timeouts;
  if (options_.on_loss == OnLoss::kKeepTrying) return absl::OkStatus();
  if (options_.on_loss == OnLoss::kFail && (instance_ != 0 || options_.has_started) &&
      lineage_ == 0) {
    if (silence < timeouts.peer) return absl::OkStatus();
    return Error(absl::StatusCode::kUnavailable, PeerTimeoutMessage(timeouts));
  }
  if (silence >= (instance_ == 0 ? timeouts.start : timeouts.recovery())) {
    absl::Status absence =
        Error(absl::StatusCode::kUnavailable,
              absl::StrCat(
                  instance_ == 0 ? StartTimeoutMessage(timeouts) : RecoveryTimeoutMessage(timeouts),
                  last_failure_.empty() ? "" : ". It had failed: ", last_failure_));
    absence.SetPayload(kServerAbsent, absl::Cord());
    return absence;
  }
  if (silence >= next_notice_) {
    next_notice_ *= 2;
    runtime_.log(
        absl::StrCat("waiting for ", peer_, instance_ == 0 ? " to start" : " to come back"));
  }
  return absl::OkStatus();
}

void Channel::Ping() {
  proto::EnvelopeT ping{.kind = proto::Kind::Ping,
                        .client = id_,
                        .call = next_call_,
                        .ordered = options_.is_ordered,
                        .wants_status = options_.on_status != nullptr};
  if (options_.is_ordered) {
    for (const auto& [number, call] : pending_) ping.open.push_back(number);
    answered_.clear();
  }
  heartbeats_->Send(EncodeMessage(std::move(ping)));
  next_ping_ = time_.now() + runtime_.timeouts.heartbeat();
}

void Channel::SendPending() {
  for (auto& [number, call] : pending_) {
    Resend(number);
    call.resend_at = time_.now() + call.resend_interval;
  }
  SendQueued();
}

void Channel::SendQueued() {
  if (calls_ == nullptr) return;
  while (const std::optional<CreditSender::Transmission> transmission = credit_.Next()) {
    // The time that it has spent queued does not count towards its retransmission.
    PendingCall& call = pending_.at(transmission->call);
    call.resend_interval = runtime_.timeouts.resend;
    call.resend_at = time_.now() + call.resend_interval;
    Send(*transmission);
  }
}

void Channel::Resend(uint64_t call) {
  const std::optional<CreditSender::Transmission> transmission = credit_.Repeat(call);
  if (!transmission) return;
  Send(*transmission);
  // The calls to a coordinator wait for long by their nature.
  if (pending_.at(call).request.envelope().service != proto::Service::Tables) return;
  runtime_.metrics->Counter({"trainer_resends_total", "Requests for tables that were sent again."})
      .Increment();
}

void Channel::Send(const CreditSender::Transmission& transmission) {
  PendingCall& call = pending_.at(transmission.call);
  if (!transmission.needs_grant) return Send(call);
  proto::EnvelopeT credit_request = call.request.envelope();
  credit_request.kind = proto::Kind::CreditRequest;
  credit_request.request_bytes = call.request.message().size();
  calls_->Send(EncodeMessage(std::move(credit_request)));
}

Channel::PendingCall Channel::Take(std::map<uint64_t, PendingCall>::iterator call) {
  credit_.Remove(call->first);
  PendingCall taken = std::move(pending_.extract(call).mapped());
  SendQueued();
  return taken;
}

void Channel::Fail(const absl::Status& reason, bool notify) {
  std::unique_lock lock(mutex_);
  if (!failure_.ok()) return;
  failure_ = reason;
  lock.unlock();
  if (notify && options_.on_failure) options_.on_failure(reason);
  CancelAll(reason);
}

absl::Status Channel::Error(absl::StatusCode code, std::string_view what) const {
  return ErrorAbout(peer_, code, absl::StrCat(peer_, " ", what));
}

void NotifyAll(const Runtime& runtime, const std::vector<Channel*>& channels,
               proto::Service service, const std::vector<Message>& requests) {
  const auto done = std::make_shared<Completion>(channels.size());
  for (size_t i = 0; i < channels.size(); ++i) {
    channels[i]->Call(service, requests[i], [done](const absl::StatusOr<Message>&) {
      done->FinishPart(absl::OkStatus());
    });
  }
  done->Wait(WithDeadline(nullptr, runtime.clock, runtime.timeouts.goodbye())).IgnoreError();
}

}  // namespace parashard
