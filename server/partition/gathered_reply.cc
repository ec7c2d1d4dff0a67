#include "server/partition/gathered_reply.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {
namespace {

void AddTo(proto::TableInfoT& total, const proto::TableInfoT& more) {
  using Info = proto::TableInfoT;
  for (const auto count :
       {&Info::rows, &Info::candidates, &Info::rows_in_memory, &Info::bytes, &Info::pulled_rows,
        &Info::pushed_rows, &Info::fetched_rows, &Info::written_back_rows}) {
    total.*count += more.*count;
  }
}

// Moves the tables and parts of `replies` to `merged`.
void MergeTables(std::vector<proto::TableReplyT>& replies, proto::TableReplyT& merged) {
  struct Table {
    std::unique_ptr<proto::TableInfoT> info;
    std::vector<std::unique_ptr<proto::PartT>> parts;
    size_t partitions = 0;
  };
  std::map<std::string, Table> by_name;
  for (proto::TableReplyT& reply : replies) {
    for (size_t i = 0; i < reply.tables.size(); ++i) {
      // A reply that was restored from a snapshot may hold anything.
      if (reply.tables[i]->spec == nullptr) continue;
      Table& table = by_name[reply.tables[i]->spec->name];
      if (i < reply.parts.size()) table.parts.push_back(std::move(reply.parts[i]));
      if (table.partitions++ == 0) {
        table.info = std::move(reply.tables[i]);
      } else {
        AddTo(*table.info, *reply.tables[i]);
      }
    }
  }
  for (auto& [name, table] : by_name) {
    if (table.partitions < replies.size()) continue;
    for (const auto& part : table.parts) part->table_index = merged.tables.size();
    std::ranges::move(table.parts, std::back_inserter(merged.parts));
    merged.tables.push_back(std::move(table.info));
  }
}

// Parts whose rows differ in size would make a checkpoint that cannot be loaded.
absl::Status CheckSavedAlike(const std::vector<proto::TableReplyT>& replies) {
  std::map<std::string, uint8_t> optimizers;
  for (const proto::TableReplyT& reply : replies) {
    for (const auto& table : reply.tables) {
      if (reply.parts.empty() || table->spec == nullptr) continue;
      const proto::TableSpecT& spec = *table->spec;
      if (optimizers.try_emplace(spec.name, spec.optimizer).first->second == spec.optimizer)
        continue;
      return Refused("table ", Quoted(spec.name),
                     " is only partly reset. Reset it again, or load a checkpoint.");
    }
  }
  return absl::OkStatus();
}

}  // namespace

proto::TableReplyT MergeReplies(std::vector<proto::TableReplyT> replies) {
  proto::TableReplyT merged;
  if (replies.empty()) return merged;
  merged.session = replies[0].session;
  merged.epoch = replies[0].epoch;
  merged.day = replies[0].day;
  merged.owner = replies[0].owner;
  merged.unchanged_since = replies[0].unchanged_since;
  for (const proto::TableReplyT& reply : replies) {
    merged.deleted_rows += reply.deleted_rows;
    merged.was_restarted |= reply.was_restarted;
    merged.is_half_written |= reply.is_half_written;
    if (reply.owner != merged.owner) merged.owner.clear();
    if (reply.unchanged_since != merged.unchanged_since) merged.unchanged_since = 0;
  }
  MergeTables(replies, merged);
  return merged;
}

void GatheredReply::Answer(size_t slot, absl::StatusOr<Message> answer) {
  {
    const std::lock_guard lock(mutex_);
    answers_[slot] = std::move(answer);
    if (--missing_ > 0) return;
  }
  responder_.Reply(Merge());
}

absl::StatusOr<Message> GatheredReply::Merge() const {
  Message merged;
  std::vector<proto::TableReplyT> headers;
  for (const absl::StatusOr<Message>& answer : answers_) {
    PS_RETURN_IF_ERROR(answer.status());
    merged.arrays.insert(merged.arrays.end(), answer->arrays.begin(), answer->arrays.end());
    if (answer->header.size() == 0) continue;
    PS_ASSIGN_OR_RETURN(headers.emplace_back(),
                        Unpack<proto::TableReplyT>(answer->header, "a partition's reply"));
  }
  PS_RETURN_IF_ERROR(CheckSavedAlike(headers));
  if (!headers.empty()) merged.header = Pack(MergeReplies(std::move(headers)));
  return merged;
}

}  // namespace parashard
