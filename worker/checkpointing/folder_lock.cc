#include "worker/checkpointing/folder_lock.h"

#include <algorithm>
#include <condition_variable>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "checkpoint/versions.h"
#include "common/io/url.h"
#include "common/random.h"
#include "communicator/client/servers.h"

namespace parashard {
namespace {

// An object store charges for each write.
Seconds RenewalInterval(const Timeouts& timeouts, const std::string& folder) {
  return IsUrl(folder) ? timeouts.peer / 6 : timeouts.heartbeat();
}

// The lock's file has the holder's token, its peer time-out, run and generation, and the count of
// its heartbeats.
Seconds PeerTimeoutIn(std::string_view text) {
  const std::vector<std::string_view> words = absl::StrSplit(text, ' ');
  double seconds = 0;
  return Seconds(words.size() > 1 && absl::SimpleAtod(words[1], &seconds) ? seconds : 0);
}

}  // namespace

absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto latest, At("checkpoint.dir", FindLatestVersion(files, folder)));
  if (!latest) return absl::OkStatus();
  return Refused(folder,
                 " already holds a model. To go on with it, add --resume. To train a new one, "
                 "remove that folder, or name another with --set checkpoint.dir=FOLDER. The same "
                 "goes for server.dir, if the job has one.");
}

FolderLock::FolderLock(const Runtime& runtime, std::string folder, Holder holder)
    : runtime_(runtime),
      folder_(std::move(folder)),
      lock_path_(LockPath(folder_)),
      holder_(holder),
      token_(absl::StrCat(absl::Hex(UniqueId()), " ", runtime.timeouts.peer.count(), " ",
                          holder.run, " ", holder.generation, " ")) {}

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(
    const Runtime& runtime, TableClient& client, const std::string& folder, bool may_take_over,
    const Cancellation& cancellation, Wording wording, Holder holder) {
  std::unique_ptr<FolderLock> taken(new FolderLock(runtime, folder, holder));
  PS_ASSIGN_OR_RETURN(taken->is_new_, At(wording.name, runtime.files.CreateFolder(folder)));
  PS_RETURN_IF_ERROR(taken->Lock(may_take_over, cancellation, wording));
  taken->renewer_ = std::jthread([&self = *taken](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, RenewalInterval(self.runtime_.timeouts, self.folder_),
                             [&] { return stop.stop_requested(); })) {
      const std::lock_guard renewing(self.mutex_);
      self.lock_->Rewrite(absl::StrCat(self.token_, ++self.renewals_)).IgnoreError();
    }
  });
  PS_RETURN_IF_ERROR(At(wording.name, taken->CheckShared(client)));
  return taken;
}

absl::Status FolderLock::Lock(bool may_take_over, const Cancellation& cancellation,
                              Wording wording) {
  FileSystem& files = runtime_.files;
  auto lock = files.Lock(lock_path_);
  if (absl::IsUnavailable(lock.status()) && IsHolderSuperseded()) {
    PS_RETURN_IF_ERROR(files.Remove(lock_path_));
    lock = files.Lock(lock_path_);
  }
  // The lock of an object outlasts a holder that has died.
  if (absl::IsUnavailable(lock.status()) && (may_take_over || IsUrl(folder_))) {
    PS_ASSIGN_OR_RETURN(const bool is_frozen, IsHolderFrozen(cancellation));
    if (is_frozen) PS_RETURN_IF_ERROR(files.Remove(lock_path_));
    lock = files.Lock(lock_path_);
  }
  if (absl::IsUnavailable(lock.status())) {
    return Refused("another job is training into ", folder_, ". ", wording.advice);
  }
  PS_ASSIGN_OR_RETURN(lock_, At(wording.name, std::move(lock)));
  return At(wording.name, lock_->Rewrite(token_));
}

bool FolderLock::IsHolderSuperseded() const {
  if (holder_.generation == 0) return false;
  const std::vector<std::string> words =
      absl::StrSplit(runtime_.files.ReadFile(lock_path_).value_or(""), ' ');
  uint64_t generation = 0;
  return words.size() > 3 && words[2] == absl::StrCat(holder_.run) &&
         absl::SimpleAtoi(words[3], &generation) && generation < holder_.generation;
}

absl::StatusOr<bool> FolderLock::IsHolderFrozen(const Cancellation& cancellation) const {
  runtime_.log(absl::StrCat("waiting to see whether the job that holds ", folder_,
                            IsUrl(folder_) ? " is dead" : " is frozen"));
  const auto read = [&]() -> absl::StatusOr<std::string> {
    absl::StatusOr<std::string> text = runtime_.files.ReadFile(lock_path_);
    return absl::IsNotFound(text.status()) ? std::string() : std::move(text);
  };
  PS_ASSIGN_OR_RETURN(const std::string before, read());
  // In a store, the holder's heartbeats are as rare as its own time-out allows.
  const Seconds wait =
      std::max(runtime_.timeouts.peer, IsUrl(folder_) ? PeerTimeoutIn(before) : Seconds(0));
  for (const Seconds end = runtime_.clock.Now() + wait; runtime_.clock.Now() < end;) {
    std::this_thread::sleep_for(RenewalInterval(runtime_.timeouts, folder_) / 20);
    PS_RETURN_IF_ERROR(cancellation.status());
    PS_ASSIGN_OR_RETURN(const std::string now, read());
    if (now != before) return false;
    // It may have died meanwhile.
    if (runtime_.files.Lock(lock_path_).ok()) return false;
  }
  return true;
}

absl::Status FolderLock::CheckShared(TableClient& client) const {
  const proto::CheckFolderT check{.folder = folder_,
                                  .probe = absl::StrCat(".probe-", absl::Hex(UniqueId()))};
  const std::string path = absl::StrCat(folder_, "/", check.probe);
  absl::Status shared = runtime_.files.WriteFile(path, "probe");
  if (shared.ok()) shared = client.servers().ReadAll(TableRequest(check)).status();
  runtime_.files.Remove(path).IgnoreError();
  return shared;
}

absl::Status FolderLock::CheckHeld() {
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<std::string> text = runtime_.files.ReadFile(lock_path_);
  if (text.ok() && text->starts_with(token_)) return absl::OkStatus();
  if (!absl::IsNotFound(text.status())) PS_RETURN_IF_ERROR(text.status());
  return Refused("another job has taken over ", folder_, ", or ", lock_path_, " was removed");
}

absl::Status FolderLock::HeldByJob(const std::string& folder, std::string_view advice) {
  return Refused("a job is training into ", folder, ". ", advice,
                 IsUrl(folder) ? " If that job is dead, remove " + LockPath(folder) + "." : "");
}

FolderLock::~FolderLock() {
  renewer_ = {};
  FileSystem& files = runtime_.files;
  if (lock_ != nullptr && CheckHeld().ok()) files.Remove(lock_path_).IgnoreError();
  lock_.reset();
  if (const auto left = files.List(folder_); is_new_ && left.ok() && left->empty()) {
    files.Remove(folder_).IgnoreError();
  }
}

}  // namespace parashard
