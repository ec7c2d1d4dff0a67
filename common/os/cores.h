#pragma once

namespace parashard {

// The cores that this process may use, given its affinity mask and its cgroup's quota.
int UsableCores();

}  // namespace parashard
