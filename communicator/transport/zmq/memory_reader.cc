#include "communicator/transport/zmq/memory_reader.h"

#include <sys/uio.h>

#include <algorithm>
#include <atomic>

#include "common/os/cores.h"

namespace parashard {

bool MemoryReader::Read(pid_t process, uint64_t address, const Buffer& into) {
  constexpr size_t kPart = 512 << 10;
  std::atomic<bool> is_whole{true};
  const auto read = [&](size_t part) {
    const Buffer place = into.Clip(part * kPart, kPart);
    const iovec ours{place.data(), place.size()};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process.
    const iovec theirs{reinterpret_cast<void*>(address + part * kPart), place.size()};
    if (process_vm_readv(process, &ours, 1, &theirs, 1, 0) != std::ssize(place)) is_whole = false;
  };
  const size_t parts = (into.size() + kPart - 1) / kPart;
  if (parts <= 2) {
    for (size_t part = 0; part < parts; ++part) read(part);
  } else {
    if (!threads_) threads_.emplace(std::min(UsableCores(), 4));
    threads_->ParallelFor(parts, read);
  }
  return is_whole;
}

}  // namespace parashard
