#include "server/partition/row_checks.h"

#include <algorithm>
#include <string>

#include "common/text.h"
#include "communicator/client/protocol.h"
#include "communicator/client/whole_rows.h"
#include "table/index/shard_order.h"
#include "table/values.h"

namespace parashard {
namespace {

absl::StatusOr<RowPart> CheckKeys(const TableSet& tables, const std::string& name,
                                  const Buffer& keys) {
  PS_ASSIGN_OR_RETURN(Table * table, tables.Find(name));
  if (keys.size() % sizeof(Key) != 0 || !IsInShardOrder(keys.As<Key>(), tables.shards())) {
    return Invalid("table ", Quoted(name), ": the keys are not this server's, in shard order");
  }
  const TableSpec& spec = table->spec();
  const auto is_beyond = [&](Key key) { return key >= spec.dense_rows(); };
  if (spec.is_dense() && std::ranges::any_of(keys.As<Key>(), is_beyond)) {
    return Invalid("table ", Quoted(name), " has only ", Counted(spec.dense_size, "value"));
  }
  return RowPart{table, keys};
}

absl::StatusOr<RowPart> CheckRows(const TableSet& tables, const std::string& name,
                                  const Buffer& keys, const Buffer& values, ValueKind kind) {
  PS_ASSIGN_OR_RETURN(RowPart part, CheckKeys(tables, name, keys));
  if (values.size() % sizeof(float) != 0) return Invalid("a frame ends inside a float");
  PS_RETURN_IF_ERROR(CheckValues(part.table->spec(), kind, keys.As<Key>(), values.As<float>()));
  PS_RETURN_IF_ERROR(part.table->CheckCapacity());
  part.values = values;
  return part;
}

// Allocates the part's reply, of `width` floats for each key, and adds its size to `reply_bytes`.
absl::Status AllocateReply(RowPart& part, size_t width, const Responder& responder,
                           size_t& reply_bytes) {
  const size_t floats = part.keys.As<Key>().size() * width;
  if (floats * sizeof(float) > kMaxFrameBytes) {
    return Invalid("table ", Quoted(part.table->spec().name),
                   ": the rows asked for do not fit one frame");
  }
  PS_RETURN_IF_ERROR(responder.CheckReplySize(reply_bytes += floats * sizeof(float)));
  part.values = Buffer::Allocate<float>(floats);
  return absl::OkStatus();
}

absl::Status TakeTallies(const Buffer& tallies, RowPart& part) {
  if (tallies.size() == 0) return absl::OkStatus();
  if (tallies.size() % sizeof(IndexedCounts) != 0) return Invalid("a frame ends inside a tally");
  const std::span<const Key> keys = part.keys.As<Key>();
  part.counts = Buffer::Allocate<Counts>(keys.size());
  const std::span<Counts> counts = part.counts.As<Counts>();
  std::ranges::fill(counts, kOneShow);
  for (const IndexedCounts& tally : tallies.As<IndexedCounts>()) {
    if (tally.index >= keys.size()) return Invalid("a tally is for a key that the push lacks");
    PS_RETURN_IF_ERROR(
        CheckCounts(part.table->spec(), keys.subspan(tally.index, 1), {&tally.counts, 1}));
    counts[tally.index] = tally.counts;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<RowPart>> CheckPull(const TableSet& tables, const proto::PullT& pull,
                                               const Request& request) {
  const Frames& arrays = request.message.arrays;
  if (arrays.size() != pull.parts.size()) return Invalid("a pull needs one frame for each part");
  std::vector<RowPart> parts(arrays.size());
  size_t reply_bytes = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    PS_ASSIGN_OR_RETURN(parts[i], CheckKeys(tables, pull.parts[i], arrays[i]));
    PS_RETURN_IF_ERROR(
        AllocateReply(parts[i], parts[i].table->spec().dim, request.responder, reply_bytes));
  }
  return parts;
}

absl::StatusOr<PushWork> CheckPush(const TableSet& tables, const proto::PushT& push,
                                   const Frames& arrays) {
  if (arrays.size() != 3 * push.parts.size())
    return Invalid("a push needs three frames for each part");
  PushWork work{std::vector<RowPart>(push.parts.size()), push.samples, push.rounding_seed};
  for (size_t i = 0; i < push.parts.size(); ++i) {
    RowPart& part = work.parts[i];
    const bool are_weight_deltas = push.parts[i]->are_weight_deltas;
    PS_ASSIGN_OR_RETURN(
        part, CheckRows(tables, push.parts[i]->name, arrays[3 * i], arrays[3 * i + 1],
                        are_weight_deltas ? ValueKind::kWeightDeltas : ValueKind::kGradients));
    part.are_weight_deltas = are_weight_deltas;
    PS_RETURN_IF_ERROR(TakeTallies(arrays[3 * i + 2], part));
    part.averaged = push.parts[i]->averaged;
  }
  return work;
}

absl::StatusOr<std::vector<RowPart>> CheckInsert(const TableSet& tables,
                                                 const proto::InsertT& insert,
                                                 const Frames& arrays) {
  if (arrays.size() != 2 * insert.parts.size())
    return Invalid("an insert needs two frames for each part");
  std::vector<RowPart> parts(insert.parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    PS_ASSIGN_OR_RETURN(parts[i], CheckRows(tables, insert.parts[i], arrays[2 * i],
                                            arrays[2 * i + 1], ValueKind::kWeights));
  }
  return parts;
}

absl::StatusOr<RowPart> CheckFetch(const TableSet& tables, const proto::FetchT& fetch,
                                   const Request& request) {
  const Frames& arrays = request.message.arrays;
  if (arrays.size() != 1) return Invalid("a fetch needs one frame");
  PS_ASSIGN_OR_RETURN(RowPart part, CheckKeys(tables, fetch.name, arrays[0]));
  size_t reply_bytes = 0;
  PS_RETURN_IF_ERROR(AllocateReply(part, WholeRowSize(part.table->spec().row_size()),
                                   request.responder, reply_bytes));
  return part;
}

absl::StatusOr<RowPart> CheckWriteBack(const TableSet& tables, const proto::WriteBackT& write,
                                       const Frames& arrays) {
  if (arrays.size() != 2) return Invalid("a write-back needs two frames");
  PS_ASSIGN_OR_RETURN(RowPart part, CheckKeys(tables, write.name, arrays[0]));
  if (arrays[1].size() % sizeof(float) != 0) return Invalid("a frame ends inside a float");
  part.values = arrays[1];
  PS_RETURN_IF_ERROR(
      CheckWholeRows(part.table->spec(), part.keys.As<Key>(), part.values.As<float>()));
  PS_RETURN_IF_ERROR(part.table->CheckCapacity());
  return part;
}

}  // namespace parashard
