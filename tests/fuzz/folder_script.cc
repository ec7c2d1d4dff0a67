#include "tests/fuzz/folder_script.h"

#include <algorithm>
#include <cstring>

#include "absl/log/absl_check.h"
#include "checkpoint/format.h"
#include "common/flat.h"
#include "proto/server_folder_generated.h"
#include "server/wal/log_file.h"

namespace parashard {
namespace {

constexpr std::string_view kLogMagic = "PSHDWLOG";
constexpr std::string_view kSnapshotMagic = "PSHDSNAP";
constexpr size_t kLogStartBytes = kFileHeaderBytes + sizeof(LogFileId);

bool IsLog(std::string_view bytes) {
  return bytes.starts_with(kLogMagic) && bytes.size() >= kLogStartBytes;
}

LogFileId PlaceOf(std::string_view log) {
  LogFileId place;
  std::memcpy(&place, &log[kFileHeaderBytes], sizeof(place));
  return place;
}

// If `bytes` are a file of an Object, changes that.
template <typename Object, typename Edit>
void EditBody(std::string& bytes, std::string_view magic, Edit edit) {
  if (!bytes.starts_with(magic) || bytes.size() < kFileHeaderBytes) return;
  auto object = Unpack<Object>(Buffer::CopyOf(bytes.substr(kFileHeaderBytes)), "");
  if (!object.ok()) return;
  edit(*object);
  bytes.replace(kFileHeaderBytes, bytes.npos, PackAllFields(*object));
}

template <typename Edit>
void EditManifest(std::string& bytes, Edit edit) {
  EditBody<proto::ManifestT>(bytes, kManifestMagic, edit);
  EditBody<proto::SnapshotT>(bytes, kSnapshotMagic, edit);
}

void RepairPart(proto::PartT& part, std::string_view bytes) {
  part.size = bytes.size();
  for (proto::Block& block : part.blocks) {
    if (block.offset() > bytes.size()) continue;
    block = {block.offset(), block.shard(), block.size(),
             Checksum(bytes.substr(block.offset(), block.size()))};
  }
}

void Reseal(FileSystem& files, const std::string& path) {
  std::string bytes = files.ReadFile(path).value_or("");
  if (bytes.size() < kFileHeaderBytes) return;
  EditManifest(bytes, [&](auto& manifest) {
    for (const auto& part : manifest.parts)
      RepairPart(*part, files.ReadFile(absl::StrCat(path, "/../", part->file)).value_or(""));
  });
  const uint32_t checksum = Checksum(bytes.substr(
      kFileHeaderBytes, bytes.starts_with(kLogMagic) ? sizeof(LogFileId) : bytes.npos));
  std::memcpy(&bytes[kFileHeaderBytes - sizeof(checksum)], &checksum, sizeof(checksum));
  files.WriteFile(path, bytes).IgnoreError();
}

void AddFile(FileSystem& files, const std::string& path, const std::string& name, bool repairs,
             Script& script) {
  std::string bytes = files.ReadFile(path).value();
  if (!repairs || bytes.starts_with(kPartMagic)) {
    script.push_back({kAsItIs, {name, bytes}});
  } else if (!IsLog(bytes)) {
    EditManifest(bytes, [](const auto&) {});
    script.push_back({kResealed, {name, bytes}});
  } else {
    // A file that was made ahead of its use lacks its position, which its first record has.
    if (bytes.size() > kLogStartBytes) {
      bytes.replace(kLogStartBytes - sizeof(uint64_t), sizeof(uint64_t),
                    bytes.substr(kLogStartBytes, sizeof(uint64_t)));
    }
    script.push_back({kResealed, {name, bytes.substr(0, kLogStartBytes)}});
    const auto add = [&](const LogRecord& record) {
      Step& step = script.emplace_back(Step{.tag = kLogRecord});
      for (const Buffer& frame : record) step.frames.emplace_back(frame.view());
      return absl::OkStatus();
    };
    ABSL_CHECK_OK(ReadLogFile(files, path, PlaceOf(bytes), add).status());
  }
}

void AddFolder(FileSystem& files, const std::string& root, const std::string& inner, bool repairs,
               Script& script) {
  std::vector<std::string> names = files.List(root + inner).value();
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (name == "spill") continue;
    const std::string entry = absl::StrCat(inner, "/", name);
    if (files.List(root + entry).ok()) {
      AddFolder(files, root, entry, repairs, script);
    } else {
      AddFile(files, root + entry, entry, repairs, script);
    }
  }
}

}  // namespace

Script ScriptOfFolder(FileSystem& files, const std::string& folder, bool repairs) {
  Script script;
  AddFolder(files, folder, "", repairs, script);
  return script;
}

void WriteFolder(const Script& script, FileSystem& files, const std::string& folder) {
  std::vector<std::string> unsealed;
  std::unique_ptr<WritableFile> log;
  uint64_t position = 0;
  for (const Step& step : script) {
    if (step.tag % kFileSteps == kLogRecord) {
      LogRecord record;
      for (const std::string& frame : step.frames) record.push_back(Buffer::CopyOf(frame));
      if (log != nullptr && AppendRecord(*log, position, position, record).ok()) ++position;
      continue;
    }
    const std::string path = absl::StrCat(folder, "/", step.frame(0));
    std::unique_ptr<WritableFile> file = files.Create(path).value();
    ABSL_CHECK_OK(file->Append(step.frame(1)));
    if (step.tag % kFileSteps == kResealed) unsealed.push_back(path);
    if (!IsLog(step.frame(1))) continue;
    log = std::move(file);
    position = PlaceOf(step.frame(1)).position;
  }
  for (const std::string& path : unsealed) Reseal(files, path);
}

}  // namespace parashard
