#include "worker/config/job_files.h"

#include <sys/stat.h>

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

}  // namespace

std::vector<DataFile> HoldOut(const std::vector<DataFile>& test, std::vector<DataFile>& train) {
  std::set<std::string> tested;
  for (const DataFile& file : test) tested.insert(IdentityOf(file));
  std::vector<DataFile> held_out;
  for (DataFile& file : std::exchange(train, {}))
    (tested.contains(IdentityOf(file)) ? held_out : train).push_back(std::move(file));
  return held_out;
}

absl::StatusOr<JobFiles> JobFiles::Find(const JobConfig& job) {
  JobFiles files;
  if (!job.online) {
    PS_ASSIGN_OR_RETURN(files.train, At("data.train", FindFiles(job.train, job.folder)));
  }
  PS_ASSIGN_OR_RETURN(files.test, At("data.test", FindFiles(job.test, job.folder)));
  files.held_out = HoldOut(files.test, files.train);
  if (files.train.empty() && !files.held_out.empty()) {
    return Invalid("no file is left to train on: ", files.DescribeHeldOut(),
                   ". Give data.test files of its own, or remove it.");
  }
  return files;
}

bool JobFiles::can_be_read_again() const {
  return std::ranges::all_of(train, CanBeReadAgain) && std::ranges::all_of(test, CanBeReadAgain);
}

std::string JobFiles::DescribeHeldOut() const {
  const size_t others = held_out.size() - 1;
  return absl::StrCat(held_out[0].path,
                      others == 0 ? " is" : " and " + Counted(others, "other file") + " are",
                      " in data.test, and so not trained on");
}

}  // namespace parashard
