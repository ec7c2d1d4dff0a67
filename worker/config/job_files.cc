#include "worker/config/job_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/io/url.h"
#include "common/text.h"

namespace parashard {
namespace {

std::string IdentityOf(const DataFile& file) {
  struct stat info{};
  if (IsUrl(file.path) || stat(file.path.c_str(), &info) != 0) return "path " + file.path;
  return absl::StrCat("inode ", info.st_dev, " ", info.st_ino);
}

std::string DescribeHeldOut(const std::vector<DataFile>& held_out, std::string_view key) {
  const size_t others = held_out.size() - 1;
  return absl::StrCat(held_out[0].path,
                      others == 0 ? " is" : " and " + Counted(others, "other file") + " are",
                      " in ", key, ", and so not trained on");
}

}  // namespace

std::vector<DataFile> HoldOut(const std::vector<DataFile>& test, std::vector<DataFile>& train) {
  std::set<std::string> tested;
  for (const DataFile& file : test) tested.insert(IdentityOf(file));
  std::vector<DataFile> held_out;
  for (DataFile& file : std::exchange(train, {}))
    (tested.contains(IdentityOf(file)) ? held_out : train).push_back(std::move(file));
  return held_out;
}

std::vector<std::string> TrainingPatterns(const JobConfig& job) {
  std::vector<std::string> patterns = job.train;
  if (!job.online) return patterns;
  for (std::string& pattern : patterns) {
    for (const char* opening : {"{day", "{pass"}) {
      for (size_t at = pattern.find(opening); at != pattern.npos; at = pattern.find(opening, at))
        pattern.replace(at, std::min(pattern.find('}', at), pattern.size()) + 1 - at, "*");
    }
  }
  return patterns;
}

absl::StatusOr<JobFiles> JobFiles::Find(const JobConfig& job) {
  JobFiles files;
  if (!job.online) {
    PS_ASSIGN_OR_RETURN(files.train, At("data.train", FindFiles(job.train, job.folder)));
  }
  PS_ASSIGN_OR_RETURN(files.validation,
                      At("data.validation", FindFiles(job.validation, job.folder)));
  PS_ASSIGN_OR_RETURN(files.test, At("data.test", FindFiles(job.test, job.folder)));
  for (const auto& [key, scored] :
       {std::pair{"data.test", &files.test}, {"data.validation", &files.validation}}) {
    const std::vector<DataFile> held_out = HoldOut(*scored, files.train);
    if (held_out.empty()) continue;
    files.notes.push_back(DescribeHeldOut(held_out, key));
    if (files.train.empty()) {
      return Invalid("no file is left to train on: ", files.notes.back(), ". Give ", key,
                     " files of its own, or remove it.");
    }
  }
  if (const auto once = std::ranges::find_if_not(files.validation, CanBeReadAgain);
      once != files.validation.end()) {
    return Invalid("data.validation: ", once->path,
                   " can be read only once. Validate on regular files.");
  }
  return files;
}

bool JobFiles::can_be_read_again() const {
  return std::ranges::all_of(train, CanBeReadAgain) && std::ranges::all_of(test, CanBeReadAgain);
}

}  // namespace parashard
