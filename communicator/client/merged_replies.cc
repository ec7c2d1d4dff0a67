#include "communicator/client/merged_replies.h"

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
    // A reply that was restored from a snapshot may hold anything.
    for (auto& part : reply.parts) {
      if (part->table_index >= reply.tables.size()) continue;
      const auto& spec = reply.tables[part->table_index]->spec;
      if (spec != nullptr) by_name[spec->name].parts.push_back(std::move(part));
    }
    for (auto& info : reply.tables) {
      if (info->spec == nullptr) continue;
      Table& table = by_name[info->spec->name];
      if (table.partitions++ == 0) {
        table.info = std::move(info);
      } else {
        AddTo(*table.info, *info);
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
  merged.next_step = replies[0].next_step;
  for (const proto::TableReplyT& reply : replies) {
    merged.next_step = std::min(merged.next_step, reply.next_step);
    merged.sessions.insert(merged.sessions.end(), reply.sessions.begin(), reply.sessions.end());
    merged.has_mixed_epochs |= reply.has_mixed_epochs || reply.epoch != merged.epoch;
    merged.deleted_rows += reply.deleted_rows;
    merged.was_restarted |= reply.was_restarted;
    merged.is_half_written |= reply.is_half_written;
    if (reply.owner != merged.owner) merged.owner.clear();
    if (reply.unchanged_since != merged.unchanged_since) merged.unchanged_since = 0;
  }
  MergeTables(replies, merged);
  return merged;
}

absl::StatusOr<Buffer> MergeHeaders(std::span<const Buffer> headers) {
  std::vector<proto::TableReplyT> replies;
  for (const Buffer& header : headers) {
    if (header.size() == 0) continue;
    PS_ASSIGN_OR_RETURN(replies.emplace_back(),
                        Unpack<proto::TableReplyT>(header, "a partition's reply"));
  }
  PS_RETURN_IF_ERROR(CheckSavedAlike(replies));
  return replies.empty() ? Buffer() : Pack(MergeReplies(std::move(replies)));
}

}  // namespace parashard
