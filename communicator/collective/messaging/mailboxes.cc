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
  std::set<uint32_t> peers = has_joined_ ? acquaintances_ : std::set<uint32_t>();
  std::erase_if(peers, [&](uint32_t peer) { return gone_.contains(peer); });
  proto::GoodbyeT words{.trouble = trouble_};
  for (const auto& [stream, mailbox] : mailboxes_)
    words.progress.emplace_back(stream.ToProto(), mailbox.completed);
  const Message goodbye = Wrap(std::move(words));
  lock.unlock();
  std::vector<Future<absl::StatusOr<Message>>> answers;
  answers.reserve(peers.size());
  for (const uint32_t peer : peers) {
    answers.push_back(mesh_.To(peer).Start(kService, goodbye, mesh_.runtime().timeouts.farewell()));
  }
  for (const auto& answer : answers) answer.Wait().IgnoreError();
}

template <typename Content>
Message Mailboxes::Wrap(Content content, Frames arrays) const {
  proto::PostT post{.sender = mesh_.rank()};
  post.content.Set(std::move(content));
  return {Pack(post), std::move(arrays)};
}

Channel& Mailboxes::Open(uint32_t peer) {
  {
    const std::lock_guard lock(mutex_);
    acquaintances_.insert(peer);
  }
  return mesh_.To(peer);
}

Mailboxes::ReceiptPtr Mailboxes::Send(StreamId stream, uint32_t peer, Frames arrays,
                                      bool is_paced) {
  auto receipt = std::make_shared<Receipt>(peer);
  const proto::LetterT letter{.stream = stream.ToProto(), .is_paced = is_paced};
  Channel& channel = Open(peer);
  channel.Call(kService, Wrap(letter, std::move(arrays)),
               [this, stream, receipt, &channel](const absl::StatusOr<Message>& reply) {
                 const std::lock_guard lock(mutex_);
                 receipt->outcome = channel.Named(reply.status());
                 mailboxes_[stream].changed.notify_all();
               });
  return receipt;
}

absl::Status Mailboxes::AwaitReceipts(Turn turn, const std::vector<ReceiptPtr>& receipts) {
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = mailboxes_[turn.stream];
  for (const ReceiptPtr& receipt : receipts) {
    const auto has_exited = [&] { return exited_.contains(receipt->peer); };
    mailbox.changed.wait(
        lock, [&] { return receipt->outcome || has_exited() || !CheckLocked(mailbox, turn).ok(); });
    PS_RETURN_IF_ERROR(CheckLocked(mailbox, turn));
    if (!has_exited()) {
      PS_RETURN_IF_ERROR(*receipt->outcome);
    } else if (turn.operation >= exited_[receipt->peer][turn.stream]) {
      // Otherwise its goodbye has only overtaken the receipt.
      PS_RETURN_IF_ERROR(receipt->outcome.value_or(gone_.at(receipt->peer)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Frames> Mailboxes::Take(Turn turn, uint32_t peer, const Interrupt& interrupt) {
  Watch(peer);
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = mailboxes_[turn.stream];
  PS_RETURN_IF_ERROR(
      Await(mailbox.changed, lock, [&] { return HasNewsLocked(mailbox, turn, peer); }, interrupt));
  PS_RETURN_IF_ERROR(CheckLocked(mailbox, turn));
  std::deque<Letter>& letters = mailbox.letters[peer];
  if (letters.empty()) return gone_.at(peer);
  Letter letter = std::move(letters.front());
  letters.pop_front();
  lock.unlock();
  if (letter.unanswered) letter.unanswered->Reply(Message());
  return std::move(letter.arrays);
}

absl::Status Mailboxes::CheckLocked(const Mailbox& mailbox, Turn turn) const {
  if (is_closed_) return absl::CancelledError("this process has left its job");
  return turn.operation >= mailbox.broken_from ? mailbox.why_broken : absl::OkStatus();
}

bool Mailboxes::HasNewsLocked(Mailbox& mailbox, Turn turn, uint32_t peer) const {
  return !mailbox.letters[peer].empty() || gone_.contains(peer) || !CheckLocked(mailbox, turn).ok();
}

void Mailboxes::SetCompleted(Turn turn) {
  const std::lock_guard lock(mutex_);
  mailboxes_[turn.stream].completed = turn.operation + 1;
}

absl::Status Mailboxes::Check(Turn turn) {
  const std::lock_guard lock(mutex_);
  return CheckLocked(mailboxes_[turn.stream], turn);
}

absl::Status Mailboxes::Check(Turn turn, const std::vector<uint32_t>& peers) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(CheckLocked(mailboxes_[turn.stream], turn));
  for (const auto& [peer, why] : gone_) {
    const bool has_completed =
        exited_.contains(peer) && turn.operation < exited_[peer][turn.stream];
    if (!has_completed && std::ranges::find(peers, peer) != peers.end()) return why;
  }
  return absl::OkStatus();
}

bool Mailboxes::HasNews(Turn turn, uint32_t peer) {
  const std::lock_guard lock(mutex_);
  return HasNewsLocked(mailboxes_[turn.stream], turn, peer);
}

void Mailboxes::SetBroken(Turn turn, const absl::Status& reason) {
  Mailbox& mailbox = mailboxes_[turn.stream];
  if (!mailbox.why_broken.ok() && mailbox.broken_from <= turn.operation) return;
  mailbox.broken_from = turn.operation;
  mailbox.why_broken = reason;
  // A foreign stream is also broken when a rank has merely finished with it.
  if (trouble_.empty() && !turn.stream.is_foreign()) trouble_ = reason.message();
  mailbox.changed.notify_all();
}

void Mailboxes::Break(Turn turn, const std::vector<uint32_t>& members, const absl::Status& reason) {
  const Message news = Wrap(proto::BreakT{.stream = turn.stream.ToProto(),
                                          .operation = turn.operation,
                                          .code = reason.raw_code(),
                                          .reason = std::string(reason.message())});
  for (const uint32_t member : members) {
    if (member != mesh_.rank()) Open(member).Start(kService, news);
  }
  const std::lock_guard lock(mutex_);
  SetBroken(turn, reason);
}

Future<absl::StatusOr<Message>> Mailboxes::Ask(uint32_t peer, Turn turn, Seconds deadline) {
  return Open(peer).Start(
      kService, Wrap(proto::AskT{.stream = turn.stream.ToProto(), .operation = turn.operation}),
      deadline);
}

void Mailboxes::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (auto& [stream, mailbox] : mailboxes_) mailbox.changed.notify_all();
}

void Mailboxes::SetGone(uint32_t peer, const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  gone_.emplace(peer, reason);
  for (auto& [stream, mailbox] : mailboxes_) mailbox.changed.notify_all();
}

void Mailboxes::Handle(Request request) {
  const auto post = Unpack<proto::PostT>(request.message.header, "a message between ranks");
  if (!post.ok()) return request.responder.Reply(post.status());
  if (post->sender >= world_size_) {
    return request.responder.Reply(
        Invalid("there is no rank ", post->sender, ": the ranks go from 0 to ", world_size_ - 1));
  }
  if (const proto::AskT* ask = post->content.AsAsk()) {
    const StreamId stream = StreamId::From(ask->stream);
    if (const absl::Status broken = Check({stream, ask->operation});
        !broken.ok() && !absl::IsCancelled(broken)) {
      return request.responder.Reply(absl::AbortedError(broken.message()));
    }
    return request.responder.Reply(Message{Pack(waits_->Explain(stream))});
  }
  const proto::LetterT* letter = post->content.AsLetter();
  const bool is_paced = letter != nullptr && letter->is_paced;
  // First, so that it is on its way before this process can finish the operation and exit.
  if (!is_paced) request.responder.Reply(Message());

  std::unique_lock lock(mutex_);
  const uint32_t peer = post->sender;
  acquaintances_.insert(peer);
  if (letter != nullptr) {
    Mailbox& mailbox = mailboxes_[StreamId::From(letter->stream)];
    mailbox.letters[peer].push_back({std::move(request.message.arrays),
                                     is_paced ? std::optional(request.responder) : std::nullopt});
    lock.unlock();
    mailbox.changed.notify_all();
  } else if (const proto::BreakT* news = post->content.AsBreak()) {
    SetBroken({StreamId::From(news->stream), news->operation},
              {static_cast<absl::StatusCode>(news->code), news->reason});
  } else if (const proto::GoodbyeT* goodbye = post->content.AsGoodbye()) {
    const absl::Status exit = absl::UnavailableError(
        absl::StrCat("rank ", peer, " has exited",
                     goodbye->trouble.empty() ? "" : " after an error: ", goodbye->trouble));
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
