#include "server/partition/leases.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "common/text.h"
#include "server/partition/stored_status.h"

namespace parashard {
namespace {

constexpr char kHowLeasesEnd[] =
    ": it has not begun or has ended, or the trainer that held its lease gave up, disconnected or "
    "fell silent";

}  // namespace

absl::Status Leases::Grant(uint64_t pass_id, uint64_t holder, std::vector<std::string> tables,
                           bool is_recovered) {
  if (pass_id == 0 || tables.empty()) return Invalid("a lease needs a pass and a table");
  if (Has(pass_id)) return Refused("the pass has already leased its tables");
  for (const std::string& table : tables) {
    if (!IsLeased(table)) continue;
    return absl::AbortedError(absl::StrCat("table ", Quoted(table), " is leased by another pass"));
  }
  const uint64_t unchanged_since = LastPassOf(tables);
  for (const std::string& table : tables) last_pass_.erase(table);
  leases_[pass_id] = {.holder = holder,
                      .tables = std::move(tables),
                      .is_recovered = is_recovered,
                      .unchanged_since = unchanged_since};
  return absl::OkStatus();
}

uint64_t Leases::LastPassOf(const std::vector<std::string>& tables) const {
  const auto last_pass = [&](const std::string& table) -> uint64_t {
    const auto found = last_pass_.find(table);
    return found == last_pass_.end() ? 0 : found->second;
  };
  const uint64_t first = last_pass(tables.front());
  return std::ranges::count(tables, first, last_pass) == std::ssize(tables) ? first : 0;
}

absl::Status Leases::CheckHolder(uint64_t pass_id, uint64_t client) const {
  const auto found = leases_.find(pass_id);
  if (found == leases_.end()) return Refused("the pass has no lease", kHowLeasesEnd);
  if (found->second.holder != client) return Refused("another trainer holds the pass's lease");
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Leases::UnchangedSince(uint64_t pass_id, uint64_t client) const {
  PS_RETURN_IF_ERROR(CheckHolder(pass_id, client));
  return leases_.at(pass_id).unchanged_since;
}

absl::Status Leases::BeginWriteBack(uint64_t pass_id, uint64_t client) {
  PS_RETURN_IF_ERROR(CheckHolder(pass_id, client));
  leases_.at(pass_id).is_writing_back = true;
  return absl::OkStatus();
}

absl::Status Leases::End(uint64_t pass_id, uint64_t client) {
  PS_RETURN_IF_ERROR(CheckHolder(pass_id, client));
  if (const Lease& lease = leases_.at(pass_id); !lease.is_recovered) {
    for (const std::string& table : lease.tables) last_pass_[table] = pass_id;
  }
  leases_.erase(pass_id);
  return absl::OkStatus();
}

void Leases::GiveUp(uint64_t pass_id) { Abandon(pass_id, "gave up"); }

void Leases::DropClients(const std::vector<uint64_t>& clients, std::string_view reason) {
  std::vector<uint64_t> lost;
  for (const auto& [pass_id, lease] : leases_) {
    if (std::ranges::count(clients, lease.holder) > 0) lost.push_back(pass_id);
  }
  for (const uint64_t pass_id : lost) Abandon(pass_id, reason);
}

void Leases::Abandon(uint64_t pass_id, std::string_view reason) {
  const auto lease = leases_.extract(pass_id);
  if (lease.empty() || !lease.mapped().is_writing_back) return;
  incomplete_.Update(Refused("its tables are incomplete: while a pass was writing back table ",
                             Quoted(lease.mapped().tables.front()), ", the trainer that led it ",
                             reason, ". Load a checkpoint."));
}

bool Leases::IsLeased(const std::string& table) const {
  return std::ranges::any_of(leases_ | std::views::values, [&](const Lease& lease) {
    return std::ranges::count(lease.tables, table) > 0;
  });
}

absl::Status Leases::CheckNotLeased(const std::string& table) const {
  if (!IsLeased(table)) return absl::OkStatus();
  return Refused("table ", Quoted(table),
                 " is leased by a pass (use_ps_gpu), and takes no other changes until that ends");
}

absl::Status Leases::CheckMayFetch(uint64_t pass_id, const std::string& table) const {
  const auto found = leases_.find(pass_id);
  if (found != leases_.end() && std::ranges::count(found->second.tables, table) > 0) {
    return absl::OkStatus();
  }
  return Refused("the pass has no lease on table ", Quoted(table),
                 found == leases_.end() ? kHowLeasesEnd : "");
}

absl::Status Leases::CheckMayWriteBack(uint64_t pass_id, const std::string& table) const {
  PS_RETURN_IF_ERROR(CheckMayFetch(pass_id, table));
  if (leases_.at(pass_id).is_writing_back) return absl::OkStatus();
  return Refused("table ", Quoted(table), ": the pass has not begun its write-back");
}

absl::Status Leases::CheckMaySave() const {
  for (const Lease& lease : leases_ | std::views::values) {
    if (!lease.is_writing_back) continue;
    return Refused("a pass is writing back table ", Quoted(lease.tables.front()),
                   ". Save once it has ended.");
  }
  return absl::OkStatus();
}

std::vector<uint64_t> Leases::Holders() const {
  std::vector<uint64_t> holders;
  holders.reserve(leases_.size());
  for (const Lease& lease : leases_ | std::views::values) holders.push_back(lease.holder);
  return holders;
}

void Leases::Encode(proto::SnapshotT& snapshot) const {
  for (const auto& [pass_id, lease] : leases_) {
    snapshot.leases.push_back(std::make_unique<proto::StoredLeaseT>(
        proto::StoredLeaseT{.pass_id = pass_id,
                            .holder = lease.holder,
                            .tables = lease.tables,
                            .is_writing_back = lease.is_writing_back}));
  }
  snapshot.incomplete = EncodeStatus(incomplete_);
}

void Leases::Restore(const proto::SnapshotT& snapshot) {
  for (const auto& stored : snapshot.leases) {
    if (stored->tables.empty()) continue;
    leases_[stored->pass_id] = {.holder = stored->holder,
                                .tables = stored->tables,
                                .is_writing_back = stored->is_writing_back,
                                .is_recovered = true};
  }
  incomplete_ = DecodeStatus(snapshot.incomplete);
}

}  // namespace parashard
