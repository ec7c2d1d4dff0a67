#include "worker/online/partition_watcher.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/text.h"
#include "dataset/input/pipe_command.h"
#include "worker/config/job_files.h"

namespace parashard {
namespace {

// No path holds it.
constexpr std::string_view kBetween("\0", 1);

}  // namespace

std::string PartitionFiles::ToText() const {
  std::string text = absl::StrCat(skipped_because, kBetween, unmatched_pattern, kBetween);
  for (const DataFile& file : files)
    absl::StrAppend(&text, file.name, kBetween, file.size, kBetween, file.found_folders, kBetween);
  return text;
}

PartitionFiles PartitionFiles::FromText(std::string_view text, const std::string& folder) {
  const std::vector<std::string> pieces = absl::StrSplit(text, kBetween);
  PartitionFiles arrival{pieces[0], pieces[1]};
  for (size_t i = 2; i + 2 < pieces.size(); i += 3) {
    DataFile file{PathOf(pieces[i], folder), pieces[i]};
    if (absl::SimpleAtoi(pieces[i + 1], &file.size) &&
        absl::SimpleAtoi(pieces[i + 2], &file.found_folders))
      arrival.files.push_back(std::move(file));
  }
  return arrival;
}

absl::StatusOr<std::optional<PartitionWatcher::DoneFile>> PartitionWatcher::FindDoneFile(
    Partition partition) {
  const std::string pattern = online_.Fill(online_.done_file, partition);
  if (is_remote_) {
    PS_ASSIGN_OR_RETURN(const auto source,
                        At("online.done_file", Download(job_.read.download_command, job_.folder,
                                                        pattern, cancellation_)));
    absl::StatusOr<bool> ended = false;
    for (std::string text; ended.ok() && !*ended; text.clear())
      ended = source->AppendTo(text, 4096);
    PS_RETURN_IF_ERROR(cancellation_.status());
    last_download_ = ended.status();
    return ended.ok() ? std::optional(DoneFile{pattern}) : std::nullopt;
  }
  // It may be a folder that is renamed into place.
  DoneFile done{PathOf(pattern, job_.folder)};
  struct stat info{};
  if (stat(done.path.c_str(), &info) != 0) {
    const absl::StatusOr<std::vector<DataFile>> found = FindFiles({pattern}, job_.folder);
    if (absl::IsNotFound(found.status())) return std::nullopt;
    if (!found.ok()) return At("online.done_file", found.status());
    done.path = found->front().path;
    if (stat(done.path.c_str(), &info) != 0) return std::nullopt;
  }
  // A copied file may keep its mtime, but not its ctime.
  done.age = Seconds(std::max<time_t>(std::time(nullptr) - info.st_ctime - 1, 0));
  return done;
}

absl::StatusOr<std::optional<PartitionFiles>> PartitionWatcher::Find(Partition partition) {
  if (online_.skip.contains(partition)) return PartitionFiles{"it is in online.skip"};
  PS_ASSIGN_OR_RETURN(const std::optional<DoneFile> done, FindDoneFile(partition));
  if (!done) return std::nullopt;
  PartitionFiles arrival;
  std::vector<std::string> patterns;
  for (const std::string& pattern : job_.train) {
    const std::string filled = online_.Fill(pattern, partition);
    if (!absl::IsNotFound(FindFiles({filled}, job_.folder).status())) {
      patterns.push_back(filled);
    } else {
      arrival.unmatched_pattern = absl::StrCat("\"", filled, "\" matches no file");
    }
  }
  PS_ASSIGN_OR_RETURN(arrival.files, At("data.train", FindFiles(patterns, job_.folder)));
  // The data may be its own done-file, or be what a pattern for that finds.
  const bool is_named =
      done->path == PathOf(online_.Fill(online_.done_file, partition), job_.folder);
  if (is_named && std::ranges::count(job_.train, online_.done_file) == 0) {
    std::erase_if(arrival.files, [&](const DataFile& file) { return file.path == done->path; });
  }
  // The test patterns are matched anew, as they may cover files that came after the job's start.
  for (const std::string& pattern : job_.test) {
    const absl::StatusOr<std::vector<DataFile>> test = FindFiles({pattern}, job_.folder);
    if (absl::IsNotFound(test.status())) continue;
    if (!test.ok()) return At("data.test", test.status());
    if (!HoldOut(*test, arrival.files).empty() && arrival.files.empty())
      arrival.skipped_because = "all its files are in data.test";
  }
  return arrival;
}

// Probes the next partitions one by one, and then at growing strides up to a month ahead.
absl::Status PartitionWatcher::FindLaterPartition(Partition partition, const Clock& clock) {
  const uint64_t day = online_.partition_names.size();
  const uint64_t near = is_remote_ ? 3 : 7 * day;
  for (uint64_t ahead = 1; ahead <= 32 * day; ahead += ahead < near ? 1 : ahead / 2) {
    const std::optional<Partition> later = online_.After(partition, ahead);
    if (!later) break;
    PS_ASSIGN_OR_RETURN(const std::optional<DoneFile> done, FindDoneFile(*later));
    if (!done) continue;
    later_ = {*later, done->path, clock.Now() - done->age + online_.late_after};
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<PartitionFiles> PartitionWatcher::Await(Partition partition, const Clock& clock,
                                                       const Logger& log,
                                                       const Interrupt& interrupt) {
  const Seconds start = clock.Now();
  const std::string missing = PathOf(online_.Fill(online_.done_file, partition), job_.folder);
  if (later_ && later_->partition <= partition) later_.reset();
  Seconds next_notice = start;
  Seconds next_search = start;
  while (true) {
    // The search comes first, or both could arrive between the two and make this one look late.
    if (!later_ && clock.Now() >= next_search) {
      PS_RETURN_IF_ERROR(FindLaterPartition(partition, clock));
      next_search = clock.Now() + std::clamp<Seconds>(online_.late_after / 10,
                                                      Seconds(is_remote_ ? 5 : 0.5), Seconds(60));
    }
    PS_ASSIGN_OR_RETURN(std::optional<PartitionFiles> arrival, Find(partition));
    if (arrival) return *std::move(arrival);
    const bool is_late = later_ && clock.Now() >= later_->late_at;
    const std::string lateness = absl::StrCat("it is late: ", missing, " is missing, though ",
                                              is_late ? later_->done_file : "", " is there");
    if (is_late && online_.if_late == IfLate::kSkip) return PartitionFiles{lateness};
    if (is_late && online_.if_late == IfLate::kFail) {
      return Refused(online_.NameOf(partition), ": ", lateness,
                     ". To go on without it, list it in online.skip.");
    }
    if (clock.Now() >= next_notice) {
      log(absl::StrCat(
          "waiting for ",
          is_late ? absl::StrCat(online_.NameOf(partition), "; ", lateness) : missing,
          last_download_.ok() ? "" : absl::StrCat(" (", last_download_.message(), ")")));
      next_notice = clock.Now() + Seconds(600);
    }
    // The polling interval grows with the time waited.
    const Seconds pause = std::clamp<Seconds>(
        (clock.Now() - start) / 20, Seconds(is_remote_ ? 0.5 : 0.02), Seconds(is_remote_ ? 15 : 1));
    for (const Seconds end = clock.Now() + pause; clock.Now() < end;) {
      PS_RETURN_IF_ERROR(cancellation_.status());
      PS_RETURN_IF_ERROR(interrupt());
      std::this_thread::sleep_for(Seconds(0.02));
    }
  }
}

}  // namespace parashard
