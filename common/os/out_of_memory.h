#pragma once

// What a process tells its user when memory runs out.

#include <cstdint>

namespace parashard {

inline constexpr char kServerMemoryAdvice[] =
    "Lower the server's budget (--memory or server.memory) so that more rows stay on disk, or "
    "spread the servers over more hosts.";
inline constexpr char kTrainerMemoryAdvice[] =
    "Lower data.window or train.batch_size (in a script, the data that it holds and its batch), "
    "run fewer trainers on this host, or leave them more by lowering server.memory.";
inline constexpr char kFollowerMemoryAdvice[] =
    "Lower --memory so that the weights stay on disk, or spread them over more followers with "
    "--shard.";

// Chooses what follows "out of memory" in this process. `advice` must last for ever.
void SetMemoryAdvice(const char* advice);
const char* MemoryAdvice();

// If the exception at hand is std::bad_alloc, prints the advice to standard error and gives true.
// For a handler of std::terminate, as memory can run out on any thread.
bool ReportIfOutOfMemory();

// How many processes the kernel has killed for lack of memory, in any cgroup, since it started.
uint64_t CountOutOfMemoryKills();

}  // namespace parashard
