#include "server/follower/version_watcher.h"

#include <algorithm>
#include <condition_variable>
#include <ranges>
#include <utility>

#include "checkpoint/format.h"
#include "checkpoint/versions.h"
#include "common/io/url.h"
#include "common/os/allocator.h"

namespace parashard {

absl::Status VersionWatcher::Start(const Cancellation& cancellation) {
  LoadAnyVersion([&] { return cancellation.status(); });
  PS_RETURN_IF_ERROR(cancellation.status());
  if (cache_.List().empty())
    runtime_.log(absl::StrCat("waiting for a version to be published in ", options_.folder));
  thread_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
  return absl::OkStatus();
}

absl::Status VersionWatcher::LoadVersion(const std::string& folder, const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(const CheckpointReader version,
                      CheckpointReader::Open(runtime_.files, folder));
  std::vector<Weights::Ptr> held = cache_.List();
  if (!held.empty() && held[0]->id() == version.manifest().id) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(Weights::Ptr weights,
                      Weights::Read(version, options_.shards, held, interrupt, options_.placement));
  const Buffer card = version.Attachment(options_.card_attachment).value_or(Buffer());
  if (options_.on_version)
    PS_RETURN_IF_ERROR(At(version.folder(), options_.on_version(weights, card)));
  cache_.Add(std::move(weights), card);
  held.clear();
  ReleaseFreeMemory();
  runtime_.log("serving " + VersionName(version.manifest().version));
  return absl::OkStatus();
}

// Falls back to older versions. The watcher thread meets any error again, and logs it.
void VersionWatcher::LoadAnyVersion(const Interrupt& interrupt) {
  if (CatchUp(interrupt).ok()) return;
  const auto versions =
      ListVersions(runtime_.files, options_.folder).value_or(std::vector<std::string>());
  for (const std::string& version : std::views::reverse(versions)) {
    const auto manifest = ReadManifest(runtime_.files, version);
    if (!interrupt().ok() ||
        (manifest.ok() && !manifest->is_unpublished && LoadVersion(version, interrupt).ok()))
      return;
  }
}

absl::Status VersionWatcher::CatchUp(const Interrupt& interrupt) {
  FileSystem& files = runtime_.files;
  PS_ASSIGN_OR_RETURN(const auto latest, FindLatestVersion(files, options_.folder));
  if (!latest) return absl::OkStatus();
  // A new job in the same folder uses the same names, but the header has the manifest's checksum.
  PS_ASSIGN_OR_RETURN(const auto manifest, files.Open(absl::StrCat(*latest, "/", kManifestName)));
  std::string header(std::min<uint64_t>(kFileHeaderBytes, manifest->size()), '\0');
  PS_RETURN_IF_ERROR(manifest->Read(0, header));
  const std::string stamp = *latest + header;
  if (stamp == seen_) return absl::OkStatus();

  PS_ASSIGN_OR_RETURN(const auto published, FindPublishedVersion(files, options_.folder));
  if (published) PS_RETURN_IF_ERROR(LoadVersion(*published, interrupt));
  seen_ = stamp;
  return absl::OkStatus();
}

void VersionWatcher::Watch(const std::stop_token& stop) {
  // An object store charges for each listing.
  const Seconds poll_interval(IsUrl(options_.folder) ? 1 : 0.05);
  constexpr Seconds kMaxBackoff(5);
  const Interrupt interrupt = [&] {
    return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  };
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  absl::Status last;
  for (Seconds interval = poll_interval;
       !stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); });) {
    const absl::Status status = CatchUp(interrupt);
    if (status != last && !status.ok() && !stop.stop_requested()) {
      runtime_.log(
          absl::StrCat("cannot load the newest version, and will try again: ", status.message()));
    }
    if (!cache_.List().empty()) runtime_.metrics->AdvanceHealth(Health::kReady);
    last = status;
    interval = status.ok() ? poll_interval : std::min(2 * interval, kMaxBackoff);
    cache_.DropUnused();
  }
}

}  // namespace parashard
