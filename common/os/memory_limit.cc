#include "common/os/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

namespace parashard {
namespace {

using std::filesystem::path;

bool ListsMemory(const std::string& controllers) {
  return absl::c_linear_search(absl::StrSplit(controllers, ','), "memory");
}

// The folders of the cgroup `group` and of those ancestors that are mounted.
std::vector<path> FoldersOf(const std::string& proc, const path& group, bool is_version_2) {
  std::vector<path> folders;
  std::ifstream mounts(proc + "/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE SUPER_OPTIONS
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (is_version_2 ? type != "cgroup2" : type != "cgroup" || !ListsMemory(fields.back())) {
      continue;
    }
    // A container sees only its own part of the hierarchy.
    const path below = group.lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders.emplace_back(fields[4]);
    for (const path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

uint64_t CgroupMemoryLimit(const std::string& proc) {
  uint64_t least = std::numeric_limits<uint64_t>::max();
  std::ifstream groups(proc + "/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || !(fields[1].empty() || ListsMemory(fields[1]))) continue;
    for (const path& folder : FoldersOf(proc, fields[2], fields[1].empty())) {
      // Above memory.high the kernel throttles a process almost to a stop. "max" is no limit.
      for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        if (uint64_t bytes = 0; std::ifstream(folder / file) >> bytes) {
          least = std::min(least, bytes);
        }
      }
    }
  }
  return least;
}

uint64_t MemoryLimit() {
  const uint64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(machine, CgroupMemoryLimit("/proc/self"));
}

}  // namespace parashard
