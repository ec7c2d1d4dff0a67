#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/buffer.h"
#include "common/concurrency/thread_pool.h"

namespace parashard {

// Makes cross-process copies, with process_vm_readv. Not thread-safe.
class MemoryReader {
 public:
  // Gives false if the memory is not there, or the system does not let this process read it.
  bool Read(pid_t process, uint64_t address, const Buffer& into);

 private:
  // One core cannot copy as fast as the memory allows. Started by the first large read.
  std::optional<ThreadPool> threads_;
};

}  // namespace parashard
