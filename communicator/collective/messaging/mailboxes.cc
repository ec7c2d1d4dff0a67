#include "communicator/collective/messaging/mailboxes.h"

#include <algorithm>

#include "common/flat.h"

namespace parashard {
namespace {

constexpr proto::Service kService = proto::Service::Collectives;

}  // namespace

Mailboxes::Mailboxes(const Runtime& runtime)
    : mesh_(runtime, "rank",
            [this](uint32_t peer, const absl::Status& why) { SetGone(peer, why); }) {}

absl::Status Mailboxes::Join(const PeerSettings& settings, const Interrupt& interrupt) {
  world_size_ = settings.size.value_or(0);
  PS_RETURN_IF_ERROR(mesh_.Join(settings, "", kService, *this, interrupt));
  const std::lock_guard lock(mutex_);
  has_joined_ = true;
  return absl::OkStatus();
}

Mailboxes::~Mailboxes() {
  std::unique_lock lock(mutex_);
  std::set<uint32_t> peers = has_joined_ ? contacted_ : std::set<uint32_t>();
  std::erase_if(peers, [&](uint32_t peer) { return gone_.contains(peer); });
  proto::GoodbyeT content{.error = first_error_};
  for (const auto& [stream, mailbox] : by_stream_)
    content.progress.emplace_back(stream.ToProto(), mailbox.completed);
  const Message goodbye = Encode(std::move(content));
  lock.unlock();
  std::vector<Channel*> channels;
  channels.reserve(peers.size());
  for (const uint32_t peer : peers) channels.push_back(&mesh_.To(peer));
  NotifyAll(mesh_.runtime(), channels, kService, goodbye);
}

template <typename Content>
Message Mailboxes::Encode(Content content, Frames arrays) const {
  proto::RankMessageT message{.sender = mesh_.rank()};
  message.content.Set(std::move(content));
  return {Pack(message), std::move(arrays)};
}

Channel& Mailboxes::Open(uint32_t peer) {
  {
    const std::lock_guard lock(mutex_);
    contacted_.insert(peer);
  }
  return mesh_.To(peer);
}

Mailboxes::AckPtr Mailboxes::Send(StreamId stream, uint32_t peer, Frames arrays, bool ack_on_take) {
  auto ack = std::make_shared<Ack>(peer);
  const proto::StreamDataT data{.stream = stream.ToProto(), .ack_on_take = ack_on_take};
  Channel& channel = Open(peer);
  channel.Call(kService, Encode(data, std::move(arrays)),
               [this, stream, ack, &channel](const absl::StatusOr<Message>& reply) {
                 const std::lock_guard lock(mutex_);
                 ack->result = channel.Named(reply.status());
                 by_stream_[stream].changed.notify_all();
               });
  return ack;
}

absl::Status Mailboxes::AwaitAcks(OperationId id, const std::vector<AckPtr>& acks) {
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = by_stream_[id.stream];
  for (const AckPtr& ack : acks) {
    const auto has_exited = [&] { return exited_.contains(ack->peer); };
    mailbox.changed.wait(
        lock, [&] { return ack->result || has_exited() || !CheckLocked(mailbox, id).ok(); });
    PS_RETURN_IF_ERROR(CheckLocked(mailbox, id));
    if (!has_exited()) {
      PS_RETURN_IF_ERROR(*ack->result);
    } else if (id.operation >= exited_[ack->peer][id.stream]) {
      // Otherwise its goodbye has only overtaken the acknowledgement.
      PS_RETURN_IF_ERROR(ack->result.value_or(gone_.at(ack->peer)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Frames> Mailboxes::Take(OperationId id, uint32_t peer, const Interrupt& interrupt) {
  Watch(peer);
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = by_stream_[id.stream];
  PS_RETURN_IF_ERROR(
      Await(mailbox.changed, lock, [&] { return CanTakeLocked(mailbox, id, peer); }, interrupt));
  PS_RETURN_IF_ERROR(CheckLocked(mailbox, id));
  std::deque<QueuedMessage>& messages = mailbox.messages[peer];
  if (messages.empty()) return gone_.at(peer);
  QueuedMessage data = std::move(messages.front());
  messages.pop_front();
  lock.unlock();
  if (data.unanswered) data.unanswered->Reply(Message());
  return std::move(data.arrays);
}

absl::Status Mailboxes::CheckLocked(const Mailbox& mailbox, OperationId id) const {
  if (is_closed_) return absl::CancelledError("this process has left its job");
  return id.operation >= mailbox.broken_from ? mailbox.why_broken : absl::OkStatus();
}

bool Mailboxes::CanTakeLocked(Mailbox& mailbox, OperationId id, uint32_t peer) const {
  return !mailbox.messages[peer].empty() || gone_.contains(peer) || !CheckLocked(mailbox, id).ok();
}

void Mailboxes::SetCompleted(OperationId id) {
  const std::lock_guard lock(mutex_);
  by_stream_[id.stream].completed = id.operation + 1;
}

absl::Status Mailboxes::Check(OperationId id) {
  const std::lock_guard lock(mutex_);
  return CheckLocked(by_stream_[id.stream], id);
}

absl::Status Mailboxes::Check(OperationId id, const std::vector<uint32_t>& peers) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(CheckLocked(by_stream_[id.stream], id));
  for (const auto& [peer, why] : gone_) {
    const bool has_completed = exited_.contains(peer) && id.operation < exited_[peer][id.stream];
    if (!has_completed && std::ranges::find(peers, peer) != peers.end()) return why;
  }
  return absl::OkStatus();
}

bool Mailboxes::CanTake(OperationId id, uint32_t peer) {
  const std::lock_guard lock(mutex_);
  return CanTakeLocked(by_stream_[id.stream], id, peer);
}

void Mailboxes::SetBroken(OperationId id, const absl::Status& reason) {
  Mailbox& mailbox = by_stream_[id.stream];
  if (!mailbox.why_broken.ok() && mailbox.broken_from <= id.operation) return;
  mailbox.broken_from = id.operation;
  mailbox.why_broken = reason;
  // A device stream is also broken when a rank has merely finished with it.
  if (first_error_.empty() && !id.stream.is_on_device()) first_error_ = reason.message();
  mailbox.changed.notify_all();
}

void Mailboxes::Break(OperationId id, const std::vector<uint32_t>& members,
                      const absl::Status& reason) {
  const Message notice = Encode(proto::BreakT{.stream = id.stream.ToProto(),
                                              .operation = id.operation,
                                              .code = reason.raw_code(),
                                              .reason = std::string(reason.message()),
                                              .subject = SubjectOf(reason)});
  for (const uint32_t member : members) {
    if (member != mesh_.rank()) Open(member).Start(kService, notice);
  }
  const std::lock_guard lock(mutex_);
  SetBroken(id, reason);
}

Future<absl::StatusOr<Message>> Mailboxes::QueryStalls(uint32_t peer, OperationId id,
                                                       Seconds deadline) {
  return Open(peer).Start(
      kService,
      Encode(proto::StallQueryT{.stream = id.stream.ToProto(), .operation = id.operation}),
      deadline);
}

void Mailboxes::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (auto& [stream, mailbox] : by_stream_) mailbox.changed.notify_all();
}

void Mailboxes::SetGone(uint32_t peer, const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  gone_.emplace(peer, reason);
  for (auto& [stream, mailbox] : by_stream_) mailbox.changed.notify_all();
}

void Mailboxes::Handle(Request request) {
  const auto message =
      Unpack<proto::RankMessageT>(request.message.header, "a message between ranks");
  if (!message.ok()) return request.responder.Reply(message.status());
  if (message->sender >= world_size_) {
    return request.responder.Reply(Invalid("there is no rank ", message->sender,
                                           ": the ranks go from 0 to ", world_size_ - 1));
  }
  if (const proto::StallQueryT* query = message->content.AsStallQuery()) {
    const StreamId stream = StreamId::From(query->stream);
    if (const absl::Status broken = Check({stream, query->operation});
        !broken.ok() && !absl::IsCancelled(broken)) {
      return request.responder.Reply(WithCode(absl::StatusCode::kAborted, broken));
    }
    return request.responder.Reply(Message{Pack(waits_->Explain(stream))});
  }
  const proto::StreamDataT* data = message->content.AsStreamData();
  const bool ack_on_take = data != nullptr && data->ack_on_take;
  // First, so that it is on its way before this process can finish the operation and exit.
  if (!ack_on_take) request.responder.Reply(Message());

  std::unique_lock lock(mutex_);
  const uint32_t peer = message->sender;
  contacted_.insert(peer);
  if (data != nullptr) {
    Mailbox& mailbox = by_stream_[StreamId::From(data->stream)];
    mailbox.messages[peer].push_back(
        {std::move(request.message.arrays),
         ack_on_take ? std::optional(request.responder) : std::nullopt});
    lock.unlock();
    mailbox.changed.notify_all();
  } else if (const proto::BreakT* notice = message->content.AsBreak()) {
    SetBroken(
        {StreamId::From(notice->stream), notice->operation},
        ErrorAbout(notice->subject, static_cast<absl::StatusCode>(notice->code), notice->reason));
  } else if (const proto::GoodbyeT* goodbye = message->content.AsGoodbye()) {
    const absl::Status exit = absl::UnavailableError(
        absl::StrCat("rank ", peer, " has exited",
                     goodbye->error.empty() ? "" : " after an error: ", goodbye->error));
    gone_.emplace(peer, exit);
    auto& completed = exited_[peer];
    for (const proto::Progress& one : goodbye->progress)
      completed[StreamId::From(one.stream())] = one.operations();
    const bool has_channels = has_joined_;
    lock.unlock();
    SetGone(peer, exit);
    if (has_channels) mesh_.To(peer).Abort(exit);
  }
}

}  // namespace parashard
