#pragma once

#include <cstdint>
#include <string>

namespace parashard {

// The bytes of memory that this process may use: the machine's, or less if its cgroup or an
// ancestor of that sets a limit, in version 1 or 2. Other processes may share them. Swap is not
// counted.
uint64_t MemoryLimit();

// The least limit that cgroups set for the process whose /proc folder is `proc`, or UINT64_MAX.
uint64_t CgroupMemoryLimit(const std::string& proc);

}  // namespace parashard
