#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "checkpoint/reader.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/json.h"
#include "common/text.h"
#include "dataset/features/raw_rows.h"
#include "nlohmann/json.hpp"
#include "table/rows/day.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "worker/checkpointing/stored_card.h"

namespace parashard {
namespace {

// Prints floats with the digits that they need, not with those of a double.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, float>;

// By the rule of the checkpoint's model, if it has one.
absl::StatusOr<Key> KeyOfCell(const CheckpointReader& checkpoint, const GetFlags& flags) {
  PS_ASSIGN_OR_RETURN(const std::optional<ModelCard> card, ReadCard(checkpoint));
  const FeatureHasher hasher(*flags.name_space);
  if (!card) return hasher(flags.key);
  return KeyOfId(flags.key, hasher, card->format, card->spelling.rule);
}

absl::StatusOr<Key> ParseKey(const GetFlags& flags) {
  if (Key key = 0; absl::SimpleAtoi(flags.key, &key)) return key;
  if (int64_t key = 0; absl::SimpleAtoi(flags.key, &key)) return static_cast<Key>(key);
  return Invalid(Quoted(flags.key),
                 " is not a 64-bit key. For the text of a csv cell, add --namespace COLUMN.");
}

absl::StatusOr<size_t> ChooseTable(const CheckpointReader& checkpoint, const std::string& name) {
  if (!name.empty()) return checkpoint.FindTable(name);
  const std::vector<TableSpec>& tables = checkpoint.tables();
  const auto is_sparse = [](const TableSpec& spec) { return !spec.is_dense(); };
  if (std::ranges::count_if(tables, is_sparse) == 1)
    return std::ranges::find_if(tables, is_sparse) - tables.begin();
  const auto append_name = [](std::string* out, const TableSpec& spec) {
    *out += Quoted(spec.name);
  };
  return Invalid("choose one of ", absl::StrJoin(tables, ", ", append_name), " with --table");
}

Json Describe(const TableSpec& spec, const Entry& entry) {
  Json json = {{"table", spec.name},
               {"key", entry.key()},
               {"admitted", entry.kind == EntryKind::kRow},
               {"shows", entry.counts.shows},
               {"clicks", entry.counts.clicks},
               {"last_seen", entry.day == 0 ? Json(nullptr) : Json(FormatDay(entry.day))}};
  if (entry.kind != EntryKind::kRow) return json;
  const float* values = entry.values();
  json["weights"] = std::vector(values, values + spec.dim);
  json["optimizer"] = kOptimizerNames[static_cast<size_t>(spec.optimizer.kind)];
  json["optimizer_state"] = std::vector(values + spec.dim, values + spec.row_size());
  return json;
}

absl::Status PrintRow(const GetFlags& flags, Key key) {
  LocalOrS3FileSystem files;
  PS_ASSIGN_OR_RETURN(const CheckpointReader checkpoint,
                      CheckpointReader::Open(files, flags.folder));
  if (flags.name_space) {
    PS_ASSIGN_OR_RETURN(key, KeyOfCell(checkpoint, flags));
  }
  PS_ASSIGN_OR_RETURN(const size_t table, ChooseTable(checkpoint, flags.table));
  const TableSpec& spec = checkpoint.tables()[table];
  Json row;
  PS_RETURN_IF_ERROR(
      checkpoint.Read(table, {ShardOf(key), ShardOf(key) + 1}, [&](const Entry& entry) {
        if (entry.key() == key) row = Describe(spec, entry);
        return absl::OkStatus();
      }));
  if (row.is_null()) {
    return absl::NotFoundError(absl::StrCat(
        "table ", Quoted(spec.name), " of ", checkpoint.folder(), " has no key ", key,
        flags.name_space ? absl::StrCat(", which is ", Quoted(flags.key), " in the namespace ",
                                        Quoted(*flags.name_space))
                         : ""));
  }
  return Process::Print(JsonText(row) + "\n");
}

}  // namespace

Exit GetRow(Process& process, const GetFlags& flags) {
  const absl::StatusOr<Key> key = flags.name_space ? Key() : ParseKey(flags);
  if (!key.ok()) return process.Fail(key.status(), Exit::kUsageError);
  return process.Finish(PrintRow(flags, *key));
}

}  // namespace parashard
