#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "proto/server_folder_generated.h"
#include "server/partition/cached_reply.h"

namespace parashard {

struct Change {
  proto::TableRequestT request;
  Frames arrays;
  std::shared_ptr<CachedReply> outcome;
};

// Turns one client's changes, which may come twice or out of order, into each change once, in
// the order the client numbered them. Not thread-safe.
class ChangeWindow {
 public:
  explicit ChangeWindow(WriteAheadLog& journal) : journal_(&journal) {}

  // Takes the change, unless it has come before. Gives its outcome either way.
  absl::StatusOr<std::shared_ptr<CachedReply>> Offer(proto::TableRequestT request, Frames arrays);

  // The next change, if it has come. The caller must set its outcome.
  std::optional<Change> TakeNext();

  // Keeps a read that has overtaken the change `sequence`, until that is taken. A read that is sent
  // again replaces its earlier copy.
  void HoldRead(uint64_t sequence, Request read);
  // Gives up the reads whose changes have been taken.
  std::vector<Request> TakeDueReads();

  // Makes the outcome of a change that was taken undecided again. Null if it is forgotten.
  std::shared_ptr<CachedReply> Reopen(uint64_t sequence);

  // An undecided outcome is restored as a success, unless it is reopened.
  void Encode(proto::StoredSessionT& stored) const;
  void Restore(const proto::StoredSessionT& stored);

  // For a client that is probably dead. Drops what it would have to send again anyway, and lets
  // `success` stand for each outcome that is just like it.
  void Shrink(const std::shared_ptr<CachedReply>& success);

  uint64_t next() const { return next_; }

 private:
  // Null unless it is remembered.
  std::shared_ptr<CachedReply>* Recent(uint64_t sequence);

  WriteAheadLog* journal_;
  uint64_t next_ = 1;
  std::map<uint64_t, Change> early_;
  std::map<std::pair<uint64_t, uint64_t>, Request> held_reads_;  // By change, and then by call.
  std::deque<std::shared_ptr<CachedReply>> recent_;  // Of the changes just before `next_`.
};

// The clients that a server knows. Not thread-safe.
class Sessions {
 public:
  explicit Sessions(WriteAheadLog& journal) : journal_(journal) {}

  // A client that was forgotten gets a new id, so the changes that it sent under the old one can
  // never be mistaken for new ones.
  void Open(uint64_t client, uint64_t id);
  void Close(uint64_t client) { sessions_.erase(client); }
  void CloseAllBut(uint64_t client);

  // 0 if the client has no session.
  uint64_t IdOf(uint64_t client) const;
  absl::StatusOr<ChangeWindow*> Find(uint64_t client, uint64_t id);

  // Makes the sessions of silent clients small. They can still be used.
  void ShrinkSilent(const std::function<bool(uint64_t client)>& is_gone);

  size_t size() const { return sessions_.size(); }
  // Those that are in use by clients that were not silent when last looked at.
  size_t active() const;
  // There must be one.
  uint64_t IdlestClient() const;

  std::vector<std::unique_ptr<proto::StoredSessionT>> Encode() const;
  void Restore(const proto::StoredSessionT& stored);

 private:
  struct Session {
    uint64_t id;
    uint64_t last_use;
    ChangeWindow changes;
  };

  WriteAheadLog& journal_;
  uint64_t uses_ = 0;
  std::set<uint64_t> used_;  // The clients whose sessions are not shrunk.
  std::map<uint64_t, Session> sessions_;
};

}  // namespace parashard
