#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "checkpoint/chains.h"
#include "checkpoint/versions.h"
#include "common/flat.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/text.h"
#include "table/rows/day.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "worker/checkpointing/position.h"

namespace parashard {
namespace {

using Version = CheckpointReader::Version;

// Prints a line for each version, and fails if one is damaged.
Exit InspectVersions(Process& process, const std::string& folder, ChainChecker::Scope scope,
                     absl::FunctionRef<std::string(const Version&)> describe) {
  LocalOrS3FileSystem files;
  ChainChecker checker(files, scope);
  const absl::StatusOr<std::vector<std::string>> versions = ListVersions(files, folder);
  if (!versions.ok()) return process.Fail(versions.status());
  if (versions->empty())
    return process.Fail(Refused("there is no finished checkpoint in ", folder));
  absl::Status first_error;
  for (const std::string& version : *versions) {
    const absl::StatusOr<Version> checked = checker.Check(version);
    first_error.Update(checked.status());
    const std::string line =
        checked.ok() ? describe(*checked) : absl::StrCat("unusable: ", checked.status().message());
    const std::filesystem::path path = std::filesystem::path(version) / "";
    const std::string name = path.parent_path().filename();
    absl::Status status = process.cancellation().status();
    if (status.ok()) status = Process::Print(absl::StrCat(name, "  ", line, "\n"));
    if (!status.ok()) return process.Fail(status);
  }
  return process.Finish(first_error);
}

std::string DescribeProgress(const Version& version) {
  const absl::StatusOr<Buffer> encoded = version.Attachment(kProgressAttachment);
  if (!encoded.ok()) return "";
  const auto progress = Unpack<proto::TrainingProgressT>(*encoded, "its progress");
  if (!progress.ok()) return "";
  if (progress->day != 0 && progress->partitions == 0)
    return "  after all of " + FormatDay(progress->day - 1);
  if (progress->day != 0) {
    return absl::StrCat("  after ", progress->partitions, " of ", progress->partitions_per_day,
                        " partitions of ", FormatDay(progress->day));
  }
  const uint32_t kept = HoldsBest(*progress) ? progress->best_epoch.value_or(0) : progress->epochs;
  return absl::StrCat("  after ", DescribeEpochs(*progress),
                      kept == progress->epochs ? "" : absl::StrCat(", back at epoch ", kept));
}

std::string DescribeVersion(const Version& version) {
  const proto::ManifestT& manifest = version.manifest;
  uint64_t bytes = 0;
  for (const auto& part : manifest.parts) bytes += part->size;
  std::string line =
      absl::StrFormat("%-5s  %s  %9s%s", manifest.parent == 0 ? "base" : "delta",
                      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(manifest.time),
                                       absl::UTCTimeZone()),
                      FormatBytes(bytes), DescribeProgress(version));
  for (size_t table = 0; table < version.tables.size(); ++table) {
    const TableSpec& spec = version.tables[table];
    absl::StrAppend(&line, table == 0 ? "  " : ", ", spec.name, ": ",
                    spec.is_dense() ? Counted(spec.dense_size, "value")
                                    : absl::StrCat(Counted(version.CountRows(table), "row"),
                                                   " of dim ", spec.dim));
  }
  if (manifest.parent != 0 && manifest.parent + 1 != manifest.version)
    absl::StrAppend(&line, "  builds on ", VersionName(manifest.parent));
  return manifest.is_unpublished ? line + "  unpublished" : line;
}

}  // namespace

Exit ListCheckpoint(Process& process, const std::string& folder) {
  return InspectVersions(process, folder, ChainChecker::Scope::kManifests, DescribeVersion);
}

Exit VerifyCheckpoint(Process& process, const std::string& folder) {
  return InspectVersions(process, folder, ChainChecker::Scope::kAllBytes,
                         [](const Version&) { return std::string("ok"); });
}

}  // namespace parashard
