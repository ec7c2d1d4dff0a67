#pragma once

#include <malloc.h>

namespace parashard {

// Makes glibc keep freed memory of a batch's size for reuse, instead of returning it to the
// kernel and faulting it in again for each message.
inline void TuneAllocator() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

// For a server with a memory budget. Each thread's heap would otherwise keep up to 64 MiB unused.
inline void LimitAllocatorCaching() {
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

// Gives the kernel the free pages that lie between those in use, which glibc would keep.
inline void ReleaseFreeMemory() { malloc_trim(0); }

}  // namespace parashard
