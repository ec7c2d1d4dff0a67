#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "proto/server_folder_generated.h"

namespace parashard {

// The exclusive leases that GPU passes hold on tables. This also tracks whether a pass has left
// tables half written, and which tables are still as a pass left them. A call that fails changes
// nothing. Not thread-safe.
class Leases {
 public:
  // Fails with Aborted if another pass has one of the tables. `is_recovered` says that the lease
  // is replayed from the log.
  absl::Status Grant(uint64_t pass_id, uint64_t holder, std::vector<std::string> tables,
                     bool is_recovered);
  // Only for the holder.
  absl::Status BeginWriteBack(uint64_t pass_id, uint64_t client);
  absl::Status End(uint64_t pass_id, uint64_t client);

  // These abort leases, and mark the tables incomplete if one was writing back. `reason` says how
  // the holder was lost.
  void GiveUp(uint64_t pass_id);
  void DropClients(const std::vector<uint64_t>& clients, std::string_view reason);

  // Must be called for every change of a table's rows or counts that is not a write-back.
  void NoteChange(const std::string& table) { last_pass_.erase(table); }
  // Gives the pass that last leased all tables of this lease, if End ended it and none of them has
  // changed since, or else 0. A restart forgets this. Only for the holder.
  absl::StatusOr<uint64_t> UnchangedSince(uint64_t pass_id, uint64_t client) const;

  // For every writer other than a pass.
  absl::Status CheckNotLeased(const std::string& table) const;
  absl::Status CheckMayFetch(uint64_t pass_id, const std::string& table) const;
  absl::Status CheckMayWriteBack(uint64_t pass_id, const std::string& table) const;
  absl::Status CheckMaySave() const;
  // Fails once a write-back has been interrupted.
  const absl::Status& CheckComplete() const { return incomplete_; }
  bool is_half_written() const { return !incomplete_.ok() || !CheckMaySave().ok(); }

  bool Has(uint64_t pass_id) const { return leases_.contains(pass_id); }
  std::vector<uint64_t> Holders() const;

  void Encode(proto::SnapshotT& snapshot) const;
  void Restore(const proto::SnapshotT& snapshot);

 private:
  struct Lease {
    uint64_t holder;
    std::vector<std::string> tables;  // At least one.
    bool is_writing_back = false;
    // It was granted before the server's restart, which may have lost some of its write-backs.
    bool is_recovered = false;
    uint64_t unchanged_since = 0;
  };

  bool IsLeased(const std::string& table) const;
  absl::Status CheckHolder(uint64_t pass_id, uint64_t client) const;
  // The entry of last_pass_ that all of `tables` share, or 0.
  uint64_t LastPassOf(const std::vector<std::string>& tables) const;
  void Abandon(uint64_t pass_id, std::string_view reason);

  std::map<uint64_t, Lease> leases_;  // By pass.
  // For each table that is as a pass left it, that pass. It is in neither the log nor snapshots.
  std::map<std::string, uint64_t> last_pass_;
  absl::Status incomplete_;
};

}  // namespace parashard
