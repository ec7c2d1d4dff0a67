#include <algorithm>
#include <ctime>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "checkpoint/convert/builder.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/text.h"
#include "dataset/input/compression.h"
#include "dataset/schema/limits.h"
#include "table/rows/day.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "worker/checkpointing/folder_lock.h"

namespace parashard {
namespace {

// The files of one of Paddle's sparse tables.
struct PaddleTable {
  std::string name;
  std::string folder;
  std::vector<std::string> parts;
  std::set<uint32_t> shards;
};

// The shard of "part-SERVER-SHARD" or "part-SERVER-SHARD.gz".
std::optional<uint32_t> ShardOfPart(std::string_view name) {
  const std::vector<std::string_view> pieces = absl::StrSplit(absl::StripSuffix(name, ".gz"), '-');
  uint32_t number = 0;
  const bool is_part = pieces.size() == 3 && pieces[0] == "part" &&
                       absl::SimpleAtoi(pieces[1], &number) && absl::SimpleAtoi(pieces[2], &number);
  return is_part ? std::optional(number) : std::nullopt;
}

absl::StatusOr<PaddleTable> ListTable(FileSystem& files, const std::filesystem::path& folder) {
  std::error_code ignored;
  PaddleTable table{std::filesystem::weakly_canonical(folder, ignored).filename(), folder};
  PS_ASSIGN_OR_RETURN(std::vector<std::string> names, files.List(folder));
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const std::optional<uint32_t> shard = ShardOfPart(name);
    if (!shard) continue;
    table.parts.push_back(folder / name);
    table.shards.insert(*shard);
  }
  return table;
}

// `source` is one table's folder, or holds those.
absl::StatusOr<std::vector<PaddleTable>> FindTables(FileSystem& files, const std::string& source,
                                                    Console& console) {
  PS_ASSIGN_OR_RETURN(const PaddleTable own, ListTable(files, source));
  if (!own.parts.empty()) return std::vector{own};
  PS_ASSIGN_OR_RETURN(std::vector<std::string> names, files.List(source));
  std::ranges::sort(names);
  std::vector<PaddleTable> tables;
  for (const std::string& name : names) {
    if (!std::ranges::all_of(name, absl::ascii_isdigit)) continue;
    PS_ASSIGN_OR_RETURN(PaddleTable table, ListTable(files, std::filesystem::path(source) / name));
    if (table.parts.empty()) {
      console.Log(absl::StrCat("leaving out ", table.folder, ", which is no sparse table"));
    } else {
      table.name = name;
      tables.push_back(std::move(table));
    }
  }
  if (tables.empty()) return Invalid(source, " holds no files like 000/part-000-00000");
  return tables;
}

absl::Status ImportPart(const std::string& path, PaddleRowParser& parser,
                        CheckpointBuilder& builder, const Cancellation& cancellation) {
  constexpr size_t kChunkBytes = 1 << 20;
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, At(path, OpenFile(path, cancellation)));
  PS_ASSIGN_OR_RETURN(source, At(path, Decompress(std::move(source))));
  std::string text;
  uint64_t number = 1;
  for (bool ended = false; !ended;) {
    PS_RETURN_IF_ERROR(cancellation.status());
    PS_ASSIGN_OR_RETURN(ended, At(path, source->AppendTo(text, kChunkBytes)));
    size_t start = 0;
    for (size_t end = 0; (end = text.find('\n', start)) != std::string::npos;
         start = end + 1, ++number) {
      const std::string_view line =
          absl::StripAsciiWhitespace(std::string_view(text).substr(start, end - start));
      if (line.empty()) continue;
      const absl::StatusOr<const Entry*> row = parser.Parse(line);
      if (!row.ok()) return At(absl::StrCat(path, ":", number), row.status());
      PS_RETURN_IF_ERROR(builder.Add(**row));
    }
    text.erase(0, start);
    if (text.size() > kMaxLineBytes)
      return Invalid(path, ":", number, ": the line is longer than ", kMaxLineBytes >> 20, " MiB");
  }
  if (absl::StripAsciiWhitespace(text).empty()) return absl::OkStatus();
  return Invalid(path, ":", number, ": the line has no end, so the file was probably cut short");
}

absl::Status Import(Process& process, const ImportFlags& flags, const PaddleFormat& format) {
  if (IsUrl(flags.source)) return Invalid("the files to import must be local, not ", flags.source);
  LocalOrS3FileSystem files;
  PS_ASSIGN_OR_RETURN(std::vector<PaddleTable> tables,
                      FindTables(files, flags.source, process.console()));
  if (!flags.name.empty()) {
    if (tables.size() > 1)
      return Invalid("--name needs one table. Name its folder, such as ", tables[0].folder);
    tables[0].name = flags.name;
  }
  // A job that has not saved yet would have its model hidden by this one.
  const std::string lock_path = FolderLock::LockPath(flags.folder);
  if (files.Open(lock_path).ok() && absl::IsUnavailable(files.Lock(lock_path).status())) {
    return FolderLock::HeldByJob(flags.folder, "Name a new folder.");
  }
  for (const PaddleTable& table : tables) {
    const uint32_t last = *table.shards.rbegin();
    if (last < table.shards.size()) continue;
    return Invalid(table.folder, " has files for only ", table.shards.size(),
                   " of the shards 0 to ", last,
                   ". Fetch the others, or add an empty file for each that has no rows.");
  }
  PS_ASSIGN_OR_RETURN(const auto latest, FindLatestVersion(files, flags.folder));
  if (latest) return Refused(flags.folder, " already holds a checkpoint. Name a new folder.");
  PS_ASSIGN_OR_RETURN(const auto builder, CheckpointBuilder::Begin(files, flags.folder));
  PaddleRowParser parser(format);
  std::string summary;
  for (const PaddleTable& table : tables) {
    PS_RETURN_IF_ERROR(builder->BeginTable(format.Table(table.name)));
    for (const std::string& part : table.parts) {
      PS_RETURN_IF_ERROR(ImportPart(part, parser, *builder, process.cancellation()));
    }
    PS_ASSIGN_OR_RETURN(const uint64_t rows, At(table.folder, builder->EndTable()));
    absl::StrAppend(&summary, "table ", Quoted(table.name), ": ", Counted(rows, "row"), "\n");
  }
  PS_ASSIGN_OR_RETURN(const std::string version, builder->Commit(format.today));
  return Process::Print(absl::StrCat(summary, "checkpoint: ", version, "\n"));
}

}  // namespace

Exit ImportPaddle(Process& process, const ImportFlags& flags) {
  constexpr int kSecondsPerDay = 24 * 60 * 60;
  const absl::StatusOr<Day> today = flags.date.empty()
                                        ? absl::StatusOr<Day>(std::time(nullptr) / kSecondsPerDay)
                                        : At("--date", ParseDay(flags.date));
  if (!today.ok()) return process.Fail(today.status(), Exit::kUsageError);
  PaddleFormat format = flags.format;
  format.today = *today;
  const absl::Status valid = format.Table(flags.name.empty() ? "imported" : flags.name).Validate();
  if (!valid.ok()) return process.Fail(valid, Exit::kUsageError);
  return process.Finish(Import(process, flags, format));
}

}  // namespace parashard
