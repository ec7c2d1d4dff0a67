#include "server/replication/replica.h"

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

// A backup's clock may run a little faster than its primary's.
constexpr double kLeaseMargin = 1.05;

}  // namespace

Replica::Replica(const ReplicationContext& context, uint32_t id,
                 std::optional<uint64_t> leaseholder)
    : context_(context), id_(id), tail_(partition().state().wal().next_position()) {
  const Runtime& runtime = context.runtime;
  if (leaseholder)
    leaseholders_[*leaseholder] = runtime.clock.Now() + kLeaseMargin * runtime.timeouts.lease;
  Reattach(nullptr);
}

void Replica::Reattach(const proto::TablesReplacedT* load) {
  partition().state().wal().set_observer(this);
  if (load == nullptr) return;
  proto::LogRecordHeaderT header;
  header.content.Set(proto::TablesReplacedT(*load));
  OnReserve();
  OnAppend({Pack(header)});
}

void Replica::OnReserve() {
  if (primary_ != nullptr) primary_->gate()->ReservePosition();
}

void Replica::OnAppend(const LogRecord& record) {
  LogRecord kept = record;
  // A record may lie in a client's shared memory, which must not be held for as long as a copy
  // takes.
  if (primary_ != nullptr && primary_->is_copying()) {
    for (Buffer& frame : kept) frame = Buffer::CopyOf(frame.view());
  }
  tail_.Append(std::move(kept));
  if (primary_ != nullptr) primary_->WatchOwnLog();
}

void Replica::Configure(const ClusterMap& map) {
  const Placement& placement = map.partitions[id_];
  if (placement.epoch < epoch_) return;
  if (placement.epoch > epoch_) StepDown();
  epoch_ = placement.epoch;
  if (!placement.primary().IsSameRun(context_.self)) return;
  if (primary_ == nullptr)
    primary_ = std::make_unique<Primary>(context_, id_, epoch_, tail_, leaseholders_);
  primary_->Configure(map);
}

void Replica::StepDown() {
  if (primary_ == nullptr) return;
  primary_.reset();
  partition().DropRequests();
}

absl::Status Replica::Receive(uint64_t sender, const proto::AppendEntryT& entry,
                              std::span<const LogRecord> records, proto::AppendResultT& result,
                              Frames& surplus) {
  if (entry.epoch < epoch_) return absl::OkStatus();
  if (entry.epoch > epoch_) StepDown();
  epoch_ = entry.epoch;
  const Runtime& runtime = context_.runtime;
  leaseholders_[sender] = runtime.clock.Now() + kLeaseMargin * runtime.timeouts.lease;

  PS_RETURN_IF_ERROR(Apply(entry.records->position, records));
  const uint64_t sent_end = entry.records->position + records.size();
  if (entry.wants_surplus && sent_end < tail_.end() && sent_end >= tail_.begin())
    result.surplus = tail_.Encode(id_, sent_end, UINT64_MAX, surplus);
  tail_.DropBelow(entry.keep_from);
  result.is_accepted = true;
  result.end = tail_.end();
  return absl::OkStatus();
}

absl::Status Replica::Apply(uint64_t position, std::span<const LogRecord> records) {
  for (const LogRecord& record : records) {
    if (position++ != tail_.end()) continue;
    PS_ASSIGN_OR_RETURN(auto header, Unpack<proto::LogRecordHeaderT>(record[0], "a record"));
    if (const auto* load = header.content.AsTablesReplaced()) {
      PS_RETURN_IF_ERROR(context_.partitions.LoadAsPrimaryDid(id_, *load));
      Reattach(load);
    } else {
      PS_RETURN_IF_ERROR(partition().state().ApplyFromPrimary(std::move(header), record));
    }
  }
  return absl::OkStatus();
}

}  // namespace parashard
