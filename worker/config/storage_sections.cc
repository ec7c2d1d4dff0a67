#include "worker/config/storage_sections.h"

#include <filesystem>
#include <limits>

#include "common/io/url.h"
#include "dataset/input/files.h"

namespace parashard {

std::string ReadFolder(Section section, std::string_view key, const std::string& otherwise,
                       const std::string& base) {
  std::string dir = ExpandHome(section.Text(key).value_or(otherwise));
  if (dir.empty()) return dir;
  if (IsUrl(dir)) {
    const absl::StatusOr<S3Url> url = S3Url::Parse(dir);
    if (!url.ok()) section.Reject(key, absl::StrCat("is unusable: ", url.status().message()));
    return url.ok() ? url->ToString() : dir;
  }
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(std::filesystem::path(base) / dir, error);
  if (error) section.Reject(key, "cannot be located: " + error.message());
  if (const auto resolved = std::filesystem::weakly_canonical(path, error); !error) path = resolved;
  return path.has_filename() ? path : path.parent_path();
}

CheckpointSettings ReadCheckpoint(Section section, const std::string& folder, bool is_online) {
  CheckpointSettings settings{.dir = ReadFolder(section, "dir", "model", folder),
                              .init_from = ReadFolder(section, "init_from", "", folder)};
  if (settings.dir.empty()) {
    if (is_online) section.Reject("dir", "is required in an online job, which publishes there");
    for (const char* key : {"every_steps", "every_seconds", "keep", "deltas"})
      section.NoteIgnored(key, "with no checkpoint.dir");
    return settings;
  }
  settings.keep = section.Integer("keep", 1, 1'000'000'000).value_or(settings.keep);
  settings.every_seconds = section.Number("every_seconds").value_or(settings.every_seconds);
  const bool is_time = settings.every_seconds >= 0;
  if (!is_time) section.Reject("every_seconds", "must be 0 or more");
  if (is_online) {
    for (const char* key : {"every_steps", "deltas"}) section.NoteIgnored(key, "in an online job");
    return settings;
  }
  settings.every_steps =
      section.Integer("every_steps", 0, std::numeric_limits<int64_t>::max()).value_or(0);
  settings.deltas = section.Integer("deltas", 0, 1000).value_or(0);
  return settings;
}

StorageSettings ReadServer(Section section, const std::string& folder) {
  StorageSettings settings{
      .dir = ReadFolder(section, "dir", "", folder),
      .durability = section.Choice<Durability>("durability", kDurabilityNames)};
  if (IsUrl(settings.dir)) section.Reject("dir", "must be a local folder");
  settings.replicas = section.Integer("replicas", 1, StorageSettings::kMaxReplicas).value_or(1);
  if (const std::optional<std::string> text = section.Text("memory")) {
    const absl::StatusOr<uint64_t> memory = StorageSettings::ParseMemory(*text);
    if (!memory.ok()) section.Reject("memory", memory.status().message());
    settings.memory = memory.value_or(0);
  }
  if (settings.has_log() && settings.dir.empty()) {
    section.Reject("durability", "needs server.dir, a folder for the log");
  }
  return settings;
}

}  // namespace parashard
