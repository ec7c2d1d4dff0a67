#include "server/rows/table_set.h"

#include <algorithm>
#include <vector>

#include "common/text.h"
#include "table/spec_codec.h"

namespace parashard {

absl::StatusOr<Table*> TableSet::Find(const std::string& name) const {
  if (const auto found = tables_.find(name); found != tables_.end())
    return found->second.table.get();
  const auto known = std::views::keys(tables_);
  const std::vector<std::string> names(known.begin(), known.end());
  return absl::NotFoundError(
      absl::StrCat("there is no table ", Quoted(name), ".", DidYouMean(name, names)));
}

// A dropped table leaves nothing in the spill, so its id may be used again.
Table& TableSet::Add(const TableSpec& spec) {
  uint32_t spill_id = 0;
  for (const Member& member : std::views::values(tables_))
    spill_id = std::max(spill_id, member.spill_id + 1);
  return Add(spec, spill_id);
}

Table& TableSet::Add(const TableSpec& spec, uint32_t spill_id) {
  auto table = std::make_unique<Table>(
      spec, spill_ != nullptr ? spill_->StoreOf(spill_id, spec.row_size()) : nullptr,
      StoreOptions{shards(), pages_});
  table->set_today(today_);
  table->history() = {.generation = generation_, .oldest = generation_};
  return *(tables_[spec.name] = {std::move(table), spill_id}).table;
}

void TableSet::UseSpill(std::unique_ptr<Spill> spill) {
  spill_ = std::move(spill);
  for (const auto& [table, spill_id] : std::views::values(tables_)) {
    table->tiers().UseColdStore(spill_->StoreOf(spill_id, table->spec().row_size()));
  }
}

void TableSet::SetDate(Day day) {
  today_ = day;
  for (Table& table : all()) table.set_today(day);
}

absl::Status TableSet::ClearSpill(Table& table) const {
  if (!table.tiers().has_spilled()) return absl::OkStatus();
  return table.DeleteIf([](Key) { return true; }, shards());
}

absl::Status TableSet::Drop(const std::string& name) {
  PS_RETURN_IF_ERROR(ClearSpill(*tables_.at(name).table));
  tables_.erase(name);
  traffic.erase(name);
  return absl::OkStatus();
}

absl::Status TableSet::Reset(const TableSpec& spec) {
  const auto& [table, spill_id] = tables_.at(spec.name);
  PS_RETURN_IF_ERROR(ClearSpill(*table));
  auto cold = spill_ != nullptr ? spill_->StoreOf(spill_id, spec.row_size()) : nullptr;
  std::destroy_at(table.get());
  std::construct_at(table.get(), spec, std::move(cold), StoreOptions{shards(), pages_});
  table->set_today(today_);
  table->history() = {.generation = generation_, .oldest = generation_};
  return absl::OkStatus();
}

void TableSet::MarkSave(uint64_t id) {
  // No table's history reaches further.
  constexpr size_t kMaxSaves = 255;
  saves_.emplace_back(id, generation_++);
  if (saves_.size() > kMaxSaves) saves_.pop_front();
  for (Table& table : all()) {
    ChangeHistory& history = table.history();
    history.generation = generation_;
    std::erase_if(history.deletions, [&](const ChangeHistory::Deletion& deletion) {
      return deletion.generation <= saves_.front().second;
    });
  }
}

std::optional<uint64_t> TableSet::GenerationOf(uint64_t save_id) const {
  const auto found = std::ranges::find(saves_, save_id, &std::pair<uint64_t, uint64_t>::first);
  return found == saves_.end() ? std::nullopt : std::optional(found->second);
}

proto::TableReplyT TableSet::Describe() const {
  proto::TableReplyT reply;
  reply.day = today_;
  reply.owner = last_load.owner;
  for (Table& table : all()) {
    proto::TableInfoT& info = *reply.tables.emplace_back(std::make_unique<proto::TableInfoT>());
    info.spec = EncodeSpec(table.spec());
    info.rows = table.entry_counts().rows;
    info.candidates = table.entry_counts().candidates;
    info.rows_in_memory = table.tiers().rows().slots();
    info.bytes = table.bytes();
    const auto moved = traffic.find(table.spec().name);
    if (moved == traffic.end()) continue;
    info.pulled_rows = moved->second.pulled_rows;
    info.pushed_rows = moved->second.pushed_rows;
    info.fetched_rows = moved->second.fetched_rows;
    info.written_back_rows = moved->second.written_back_rows;
  }
  return reply;
}

std::unique_ptr<proto::StoredTablesT> TableSet::Encode() const {
  auto stored = std::make_unique<proto::StoredTablesT>();
  stored->epoch = last_load.epoch;
  stored->owner = last_load.owner;
  stored->load_failure = last_load.failure;
  stored->day = today_;
  stored->generation = generation_;
  for (const auto& [id, generation] : saves_) {
    stored->save_ids.push_back(id);
    stored->save_generations.push_back(generation);
  }
  for (const auto& [table, spill_id] : std::views::values(tables_)) {
    auto& entry = *stored->tables.emplace_back(std::make_unique<proto::StoredTableT>());
    entry.spec = EncodeSpec(table->spec());
    entry.spill_id = spill_id;
    entry.has_spilled = table->tiers().has_spilled();
    entry.oldest_generation = table->history().oldest;
    for (const auto& [key, generation] : table->history().deletions) {
      entry.deleted_keys.push_back(key);
      entry.deleted_in.push_back(generation);
    }
  }
  return stored;
}

absl::Status TableSet::Restore(const proto::StoredTablesT& stored) {
  last_load = {stored.epoch, stored.owner, stored.load_failure};
  today_ = stored.day;
  generation_ = stored.generation;
  for (size_t i = 0; i < std::min(stored.save_ids.size(), stored.save_generations.size()); ++i) {
    saves_.emplace_back(stored.save_ids[i], stored.save_generations[i]);
  }
  for (const auto& entry : stored.tables) {
    PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(entry->spec.get()));
    if (entry->has_spilled && spill_ == nullptr) return Invalid("the spill is missing");
    Table& table = Add(spec, entry->spill_id);
    if (entry->has_spilled) table.tiers().set_has_spilled();
    table.history().oldest = entry->oldest_generation;
    for (size_t i = 0; i < std::min(entry->deleted_keys.size(), entry->deleted_in.size()); ++i) {
      table.history().deletions.push_back({entry->deleted_keys[i], entry->deleted_in[i]});
    }
  }
  return absl::OkStatus();
}

}  // namespace parashard
