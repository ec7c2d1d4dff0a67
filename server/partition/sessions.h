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
#include "server/partition/shared_request.h"

namespace parashard {

// The error for a request whose session does not exist.
absl::Status UnknownSession();

// A request that changes a partition's state, such as a push.
struct Change {
  std::shared_ptr<SharedRequest> request;
  uint64_t sequence;
  std::shared_ptr<CachedReply> reply;
};

// Exactly-once delivery of one client's changes. They may arrive twice or out of order, and come
// out once each, by sequence number. A duplicate gets the cached reply. Not thread-safe.
class DuplicateWindow {
 public:
  explicit DuplicateWindow(WriteAheadLog& wal) : wal_(&wal) {}

  // Stores the change, unless it is a duplicate. Returns its cached reply either way.
  absl::StatusOr<std::shared_ptr<CachedReply>> Receive(std::shared_ptr<SharedRequest> request,
                                                       uint64_t sequence);

  // The change that TakeNext would give, or null.
  const Change* PeekNext() const;
  // The next change in sequence, if it has arrived. The caller must give its reply a result.
  std::optional<Change> TakeNext();

  // Keeps a read that has overtaken the change that it must follow, until that is taken. A read
  // that is sent again replaces its earlier copy.
  void HoldRead(PartitionRequest read);
  // Removes and returns the reads whose changes have been taken.
  std::vector<PartitionRequest> TakeDueReads();

  // Replaces the reply of a taken change with one that has no result. Returns null if the change
  // has left the window.
  std::shared_ptr<CachedReply> ResetReply(uint64_t sequence);

  // A reply with no result is restored as a success, unless ResetReply follows.
  void Encode(proto::StoredSessionT& stored) const;
  void Restore(const proto::StoredSessionT& stored);

  // Frees memory for a client that is probably dead. Drops what the client would resend anyway, and
  // replaces every plain success with the shared `success`.
  void Trim(const std::shared_ptr<CachedReply>& success);

  uint64_t next() const { return next_; }

 private:
  // Null unless it is remembered.
  std::shared_ptr<CachedReply>* Recent(uint64_t sequence);

  WriteAheadLog* wal_;
  uint64_t next_ = 1;
  std::map<uint64_t, Change> out_of_order_;
  std::map<std::pair<uint64_t, uint64_t>, PartitionRequest> held_reads_;  // By change and call.
  std::deque<std::shared_ptr<CachedReply>> recent_;  // Of the changes just before `next_`.
};

// The sessions of a partition's clients, each with its duplicate window. Not thread-safe.
class Sessions {
 public:
  explicit Sessions(WriteAheadLog& wal) : wal_(wal) {}

  // A client that was forgotten gets a new id, so the changes that it sent under the old one can
  // never be mistaken for new ones.
  void Open(uint64_t client, uint64_t id);
  void Close(uint64_t client) { sessions_.erase(client); }
  void CloseAllBut(uint64_t client);

  // 0 if the client has no session.
  uint64_t IdOf(uint64_t client) const;
  absl::StatusOr<DuplicateWindow*> Find(uint64_t client, uint64_t id);

  // Trims the sessions of silent clients. The sessions stay usable.
  void TrimSilent(const std::function<bool(uint64_t client)>& is_dead);

  size_t size() const { return sessions_.size(); }
  // The sessions whose clients were not silent at the last check.
  size_t active() const;
  // Returns a client's id. There must be a session.
  uint64_t LeastRecentlyUsed() const;

  std::vector<std::unique_ptr<proto::StoredSessionT>> Encode() const;
  // The client must have a session.
  proto::StoredSessionT EncodeOne(uint64_t client) const;
  void Restore(const proto::StoredSessionT& stored);

 private:
  struct Session {
    uint64_t id;
    uint64_t last_use;
    DuplicateWindow changes;
  };

  WriteAheadLog& wal_;
  uint64_t uses_ = 0;
  std::set<uint64_t> used_;  // The clients whose sessions are not trimmed.
  std::map<uint64_t, Session> sessions_;
};

}  // namespace parashard
