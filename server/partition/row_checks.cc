#include "server/partition/row_checks.h"

#include <algorithm>

#include "common/text.h"
#include "communicator/client/operations.h"
#include "communicator/client/protocol.h"
#include "communicator/client/whole_rows.h"
#include "table/index/shard_order.h"
#include "table/values.h"

namespace parashard {
namespace {

std::vector<std::string> TableNames(const proto::TableOperationUnion& operation) {
  if (const auto* pull = operation.AsPull()) return pull->parts;
  if (const auto* insert = operation.AsInsert()) return insert->parts;
  if (const auto* fetch = operation.AsFetch()) return {fetch->name};
  if (const auto* write = operation.AsWriteBack()) return {write->name};
  std::vector<std::string> names;
  if (const auto* push = operation.AsPush()) {
    for (const auto& part : push->parts) names.push_back(part->name);
  }
  return names;
}

absl::Status CheckKeys(const TableSpec& spec, ShardRange shards, const Buffer& keys) {
  if (keys.size() % sizeof(Key) != 0 || !IsInShardOrder(keys.As<Key>(), shards)) {
    return Invalid("table ", Quoted(spec.name), ": the keys are not this server's, in shard order");
  }
  const auto is_beyond = [&](Key key) { return key >= spec.dense_rows(); };
  if (spec.is_dense() && std::ranges::any_of(keys.As<Key>(), is_beyond)) {
    return Invalid("table ", Quoted(spec.name), " has only ", Counted(spec.dense_size, "value"));
  }
  return absl::OkStatus();
}

absl::Status TakeTallies(const TableSpec& spec, const Buffer& tallies, RowPart& part) {
  if (tallies.size() == 0) return absl::OkStatus();
  if (tallies.size() % sizeof(IndexedCounts) != 0) return Invalid("a frame ends inside a tally");
  const std::span<const Key> keys = part.keys.As<Key>();
  part.counts = Buffer::Allocate<Counts>(keys.size());
  const std::span<Counts> counts = part.counts.As<Counts>();
  std::ranges::fill(counts, kOneShow);
  const Buffer copy = Buffer::CopyOf(tallies.view());
  for (const IndexedCounts& tally : copy.As<IndexedCounts>()) {
    if (tally.index >= keys.size()) return Invalid("a tally is for a key that the push lacks");
    counts[tally.index] = tally.counts;
  }
  return CheckCounts(spec, keys, counts);
}

// `frames` are those of part `index`.
absl::Status TakeValues(const proto::TableOperationUnion& operation, size_t index,
                        const TableSpec& spec, std::span<const Buffer> frames, RowPart& part) {
  part.values = frames[1];
  if (part.values.size() % sizeof(float) != 0) return Invalid("a frame ends inside a float");
  const std::span<const Key> keys = part.keys.As<Key>();
  const std::span<const float> values = part.values.As<float>();
  if (operation.AsWriteBack() != nullptr) return CheckWholeRows(spec, keys, values);
  if (operation.AsInsert() != nullptr) return CheckValues(spec, ValueKind::kWeights, keys, values);
  const proto::PushPartT& pushed = *operation.AsPush()->parts[index];
  part.averaged = pushed.averaged;
  part.are_weight_deltas = pushed.are_weight_deltas;
  const ValueKind kind = part.are_weight_deltas ? ValueKind::kWeightDeltas : ValueKind::kGradients;
  PS_RETURN_IF_ERROR(CheckValues(spec, kind, keys, values));
  return TakeTallies(spec, frames[2], part);
}

absl::Status AllocateReply(std::vector<CheckedPart>& parts, const Responder& responder) {
  const auto bytes_of = [](const CheckedPart& part) {
    return part.rows.keys.As<Key>().size() * part.width * sizeof(float);
  };
  size_t total = 0;
  for (const CheckedPart& part : parts) {
    if (bytes_of(part) > kMaxFrameBytes) {
      return Invalid("table ", Quoted(part.name), ": the rows asked for do not fit one frame");
    }
    total += bytes_of(part);
  }
  PS_RETURN_IF_ERROR(responder.CheckReplySize(total));
  const Buffer all = responder.Allocate(total);
  size_t offset = 0;
  for (CheckedPart& part : parts) {
    part.rows.values = all.Slice(offset, bytes_of(part));
    offset += bytes_of(part);
  }
  return absl::OkStatus();
}

}  // namespace

size_t RowWidth(const proto::TableOperationUnion& operation, const TableSpec& spec) {
  const bool has_whole_rows = operation.AsFetch() != nullptr || operation.AsWriteBack() != nullptr;
  return has_whole_rows ? WholeRowSize(spec.row_size()) : spec.dim;
}

absl::StatusOr<std::vector<CheckedPart>> CheckRows(const TableSet& tables, ShardRange shards,
                                                   const proto::TableOperationUnion& operation,
                                                   const Frames& arrays,
                                                   const Responder* responder) {
  std::vector<CheckedPart> parts;
  const size_t stride = FramesPerPart(operation);
  if (stride == 0) return parts;
  std::vector<std::string> names = TableNames(operation);
  if (arrays.size() != stride * names.size()) {
    return Invalid("this request needs ", Counted(stride, "frame"), " for each part");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    PS_ASSIGN_OR_RETURN(const Table* table, tables.Find(names[i]));
    const TableSpec& spec = table->spec();
    const auto frames = std::span(arrays).subspan(stride * i, stride);
    // The client can still change what lies in shared memory, and keys and tallies steer accesses.
    RowPart rows{.keys = Buffer::CopyOf(frames[0].view())};
    PS_RETURN_IF_ERROR(CheckKeys(spec, shards, rows.keys));
    if (IsChange(operation)) PS_RETURN_IF_ERROR(TakeValues(operation, i, spec, frames, rows));
    parts.push_back({std::move(names[i]), RowWidth(operation, spec), std::move(rows)});
  }
  if (!IsChange(operation)) PS_RETURN_IF_ERROR(AllocateReply(parts, *responder));
  return parts;
}

}  // namespace parashard
