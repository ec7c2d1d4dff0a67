#include "server/partition/sessions.h"

#include <algorithm>
#include <utility>

#include "communicator/client/protocol.h"
#include "server/partition/stored_status.h"

namespace parashard {
namespace {

std::shared_ptr<CachedReply> NewSuccess(WriteAheadLog& wal) {
  auto reply = std::make_shared<CachedReply>(wal);
  reply->SetResult(Message{});
  reply->Release();
  return reply;
}

}  // namespace

absl::Status UnknownSession() {
  return Refused(
      "the server does not know this client's session: another client has since replaced the "
      "tables by loading a checkpoint, or the server was restarted without its state, or has "
      "forgotten an idle client. Connect again.");
}

std::shared_ptr<CachedReply>* DuplicateWindow::Recent(uint64_t sequence) {
  if (sequence >= next_ || next_ - sequence > recent_.size()) return nullptr;
  return &recent_[recent_.size() - (next_ - sequence)];
}

absl::StatusOr<std::shared_ptr<CachedReply>> DuplicateWindow::Receive(
    std::shared_ptr<SharedRequest> request, uint64_t sequence) {
  if (const std::shared_ptr<CachedReply>* reply = Recent(sequence)) return *reply;
  if (sequence < next_ || sequence - next_ >= kDuplicateWindowSize) {
    return Refused("change ", sequence, " is outside the window around ", next_);
  }
  Change& change = out_of_order_[sequence];
  if (change.reply == nullptr) {
    change = {std::move(request), sequence, std::make_shared<CachedReply>(*wal_)};
  }
  return change.reply;
}

const Change* DuplicateWindow::PeekNext() const {
  const auto found = out_of_order_.find(next_);
  return found != out_of_order_.end() ? &found->second : nullptr;
}

std::optional<Change> DuplicateWindow::TakeNext() {
  auto entry = out_of_order_.extract(next_);
  if (entry.empty()) return std::nullopt;
  ++next_;
  recent_.push_back(entry.mapped().reply);
  if (recent_.size() > kDuplicateWindowSize) recent_.pop_front();
  return std::move(entry.mapped());
}

void DuplicateWindow::HoldRead(PartitionRequest read) {
  const std::pair key(read.sequence, read.responder.call());
  held_reads_.insert_or_assign(key, std::move(read));
}

std::vector<PartitionRequest> DuplicateWindow::TakeDueReads() {
  std::vector<PartitionRequest> due;
  while (!held_reads_.empty() && held_reads_.begin()->first.first < next_)
    due.push_back(std::move(held_reads_.extract(held_reads_.begin()).mapped()));
  return due;
}

std::shared_ptr<CachedReply> DuplicateWindow::ResetReply(uint64_t sequence) {
  std::shared_ptr<CachedReply>* reply = Recent(sequence);
  return reply == nullptr ? nullptr : *reply = std::make_shared<CachedReply>(*wal_);
}

void DuplicateWindow::Trim(const std::shared_ptr<CachedReply>& success) {
  out_of_order_.clear();
  held_reads_.clear();
  std::ranges::replace_if(recent_, &CachedReply::is_plain_success, success);
}

void DuplicateWindow::Encode(proto::StoredSessionT& stored) const {
  stored.next_sequence = next_;
  for (size_t i = 0; i < recent_.size(); ++i) {
    const absl::StatusOr<Message> result = recent_[i]->result().value_or(Message{});
    const std::string_view header = result.ok() ? result->header.view() : "";
    if (result.ok() && header.empty()) continue;
    auto& reply = *stored.replies.emplace_back(std::make_unique<proto::StoredReplyT>());
    reply.sequence = next_ - recent_.size() + i;
    reply.status = EncodeStatus(result.status());
    reply.header.assign(header.begin(), header.end());
  }
}

void DuplicateWindow::Restore(const proto::StoredSessionT& stored) {
  next_ = stored.next_sequence;
  recent_.assign(std::min(next_ - 1, kDuplicateWindowSize), NewSuccess(*wal_));
  for (const auto& known : stored.replies) {
    const std::shared_ptr<CachedReply> reply = ResetReply(known->sequence);
    if (reply == nullptr) continue;
    if (known->status != nullptr) {
      reply->SendWhenDurable(DecodeStatus(known->status));
    } else {
      reply->SendWhenDurable(Message{Buffer::CopyOf<uint8_t>(known->header)});
    }
  }
}

void Sessions::Open(uint64_t client, uint64_t id) {
  sessions_.insert_or_assign(client, Session{id, ++uses_, DuplicateWindow(wal_)});
  used_.insert(client);
}

void Sessions::CloseAllBut(uint64_t client) {
  std::erase_if(sessions_, [&](const auto& entry) { return entry.first != client; });
}

uint64_t Sessions::IdOf(uint64_t client) const {
  const auto found = sessions_.find(client);
  return found == sessions_.end() ? 0 : found->second.id;
}

absl::StatusOr<DuplicateWindow*> Sessions::Find(uint64_t client, uint64_t id) {
  const auto found = sessions_.find(client);
  if (found == sessions_.end() || found->second.id != id) {
    return UnknownSession();
  }
  found->second.last_use = ++uses_;
  used_.insert(client);
  return &found->second.changes;
}

void Sessions::TrimSilent(const std::function<bool(uint64_t client)>& is_dead) {
  std::erase_if(used_, [&](uint64_t client) {
    if (!is_dead(client)) return false;
    const auto found = sessions_.find(client);
    if (found != sessions_.end()) found->second.changes.Trim(NewSuccess(wal_));
    return true;
  });
}

size_t Sessions::active() const {
  return std::ranges::count_if(used_, [&](uint64_t client) { return sessions_.contains(client); });
}

uint64_t Sessions::LeastRecentlyUsed() const {
  return std::ranges::min_element(sessions_, {},
                                  [](const auto& entry) { return entry.second.last_use; })
      ->first;
}

std::vector<std::unique_ptr<proto::StoredSessionT>> Sessions::Encode() const {
  std::vector<std::unique_ptr<proto::StoredSessionT>> all;
  all.reserve(sessions_.size());
  for (const auto& [client, session] : sessions_) {
    all.push_back(std::make_unique<proto::StoredSessionT>(EncodeOne(client)));
  }
  return all;
}

proto::StoredSessionT Sessions::EncodeOne(uint64_t client) const {
  const Session& session = sessions_.at(client);
  proto::StoredSessionT stored;
  stored.client = client;
  stored.id = session.id;
  session.changes.Encode(stored);
  return stored;
}

void Sessions::Restore(const proto::StoredSessionT& stored) {
  Open(stored.client, stored.id);
  sessions_.at(stored.client).changes.Restore(stored);
}

}  // namespace parashard
