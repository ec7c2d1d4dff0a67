#include "server/table_set.h"

#include <algorithm>
#include <utility>

#include "checkpoint/part.h"
#include "common/text.h"
#include "table/shard_order.h"
#include "table/spec_codec.h"

namespace parashard {

absl::Status TableSet::TakePlace(const proto::OpenSessionT& place) {
  if (place.map_version != ShardMap::kVersion || place.server_index >= place.server_count ||
      place.server_count > kShardCount) {
    return Invalid("the client's map of shards is not one that this server knows");
  }
  if (!tables_.empty()) {
    return Refused("its tables were made when it was server ", place_->server_index, " of ",
                   place_->server_count, ", but this client lists it as server ",
                   place.server_index, " of ", place.server_count,
                   ". Give all clients one list of servers, in one order.");
  }
  place_ = place;
  shards_ = ShardMap{place.server_count}.ShardsOf(place.server_index);
  return absl::OkStatus();
}

absl::Status TableSet::Create(const proto::CreateTableT& create) {
  PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(create.spec.get()));
  if (const auto found = tables_.find(spec.name); found != tables_.end()) {
    return found->second->spec().CheckAttach(spec);
  }
  tables_[spec.name] = std::make_unique<Table>(spec);
  return absl::OkStatus();
}

absl::StatusOr<Table*> TableSet::Find(const std::string& name) const {
  if (const auto found = tables_.find(name); found != tables_.end()) return found->second.get();
  std::vector<std::string> names;
  names.reserve(tables_.size());
  for (const auto& [known, table] : tables_) names.push_back(known);
  return absl::NotFoundError(
      absl::StrCat("there is no table ", Quoted(name), ".", DidYouMean(name, names)));
}

absl::StatusOr<RowPart> TableSet::CheckKeys(const std::string& name, const Buffer& keys) const {
  PS_ASSIGN_OR_RETURN(Table * table, Find(name));
  if (keys.size() % sizeof(Key) != 0 || !IsInShardOrder(keys.As<Key>(), shards_)) {
    return Invalid("table ", Quoted(name), ": the keys are not this server's, in shard order");
  }
  const TableSpec& spec = table->spec();
  const auto is_beyond = [&](Key key) { return key >= spec.dense_rows(); };
  if (spec.is_dense() && std::ranges::any_of(keys.As<Key>(), is_beyond)) {
    return Invalid("table ", Quoted(name), " has only ", Counted(spec.dense_size, "value"));
  }
  return RowPart{table, keys};
}

absl::StatusOr<std::vector<RowPart>> TableSet::CheckPull(const proto::PullT& pull,
                                                         const Frames& arrays) const {
  if (arrays.size() != pull.parts.size()) return Invalid("a pull needs one frame for each part");
  std::vector<RowPart> parts(arrays.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    PS_ASSIGN_OR_RETURN(parts[i], CheckKeys(pull.parts[i], arrays[i]));
    const size_t floats = arrays[i].As<Key>().size() * parts[i].table->spec().dim;
    if (floats * sizeof(float) > kMaxFrameBytes) {
      return Invalid("table ", Quoted(pull.parts[i]), ": the rows asked for do not fit one frame");
    }
    parts[i].values = Buffer::Allocate<float>(floats);
  }
  return parts;
}

absl::StatusOr<std::vector<RowPart>> TableSet::CheckRows(const std::vector<std::string>& names,
                                                         const Frames& arrays,
                                                         ValueKind kind) const {
  if (arrays.size() != 2 * names.size()) return Invalid("a change needs two frames for each part");
  std::vector<RowPart> parts(names.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    RowPart& part = parts[i];
    PS_ASSIGN_OR_RETURN(part, CheckKeys(names[i], arrays[2 * i]));
    part.values = arrays[2 * i + 1];
    if (part.values.size() % sizeof(float) != 0) return Invalid("a frame ends inside a float");
    PS_RETURN_IF_ERROR(
        CheckValues(part.table->spec(), kind, part.keys.As<Key>(), part.values.As<float>()));
    PS_RETURN_IF_ERROR(part.table->CheckRoom());
  }
  return parts;
}

absl::StatusOr<PushWork> TableSet::CheckPush(const proto::PushT& push, const Frames& arrays) const {
  std::vector<std::string> names;
  names.reserve(push.parts.size());
  for (const auto& part : push.parts) names.push_back(part->name);
  PushWork work{.samples = push.samples};
  PS_ASSIGN_OR_RETURN(work.parts, CheckRows(names, arrays, ValueKind::kGradients));
  for (size_t i = 0; i < names.size(); ++i) work.parts[i].averaged = push.parts[i]->averaged;
  return work;
}

absl::StatusOr<std::vector<RowPart>> TableSet::CheckInsert(const proto::InsertT& insert,
                                                           const Frames& arrays) const {
  return CheckRows(insert.parts, arrays, ValueKind::kWeights);
}

proto::TableReplyT TableSet::Describe() const {
  proto::TableReplyT reply;
  for (const auto& [name, table] : tables_) {
    auto& info = reply.tables.emplace_back(std::make_unique<proto::TableInfoT>());
    info->spec = EncodeSpec(table->spec());
    info->rows = table->size();
  }
  return reply;
}

absl::StatusOr<proto::TableReplyT> TableSet::Save(FileSystem& files,
                                                  const proto::SaveT& save) const {
  proto::TableReplyT reply;
  for (uint32_t index = 0; index < save.tables.size(); ++index) {
    PS_ASSIGN_OR_RETURN(const Table* table, Find(save.tables[index]));
    PS_ASSIGN_OR_RETURN(proto::PartT part, WritePart(files, save.folder, *table, index, shards_));
    reply.parts.push_back(std::make_unique<proto::PartT>(std::move(part)));
  }
  return reply;
}

}  // namespace parashard
