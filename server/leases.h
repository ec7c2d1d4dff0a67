#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "proto/server_folder_generated.h"

namespace parashard {

// Which passes have which tables to themselves, and whether one has left them half written. A call
// that fails changes nothing. Not thread-safe.
class Leases {
 public:
  // Fails with Aborted if another pass has one of the tables.
  absl::Status Grant(uint64_t pass_id, uint64_t holder, std::vector<std::string> tables);
  // Only for the holder.
  absl::Status BeginWriteBack(uint64_t pass_id, uint64_t client);
  absl::Status End(uint64_t pass_id, uint64_t client);

  // These end leases against the plan, and mark the tables incomplete if one was writing back.
  // `complaint` says how its holder was lost.
  void GiveUp(uint64_t pass_id);
  void Lose(const std::vector<uint64_t>& clients, std::string_view complaint);

  // For all writers but passes.
  absl::Status CheckNotLeased(const std::string& table) const;
  absl::Status CheckMayFetch(uint64_t pass_id, const std::string& table) const;
  absl::Status CheckMayWriteBack(uint64_t pass_id, const std::string& table) const;
  absl::Status CheckMaySave() const;
  // Fails from when a write-back was cut short.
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
  };

  bool IsLeased(const std::string& table) const;
  absl::StatusOr<Lease*> FindHeld(uint64_t pass_id, uint64_t client);
  void Abandon(uint64_t pass_id, std::string_view complaint);

  std::map<uint64_t, Lease> leases_;  // By pass.
  absl::Status incomplete_;
};

}  // namespace parashard
