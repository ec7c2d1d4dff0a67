#include "communicator/transport/link/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/random.h"

namespace parashard {
namespace {

// From linux/memfd.h and linux/fcntl.h. The oldest glibc that the wheel serves lacks them.
constexpr unsigned kCloseOnExecAndAllowSealing = 1 | 2;
constexpr int kAddSeals = 1033;
constexpr int kGetSeals = 1034;
constexpr int kSealedSize = 2 | 4;

}  // namespace

absl::StatusOr<std::shared_ptr<SharedMemory>> SharedMemory::Create(Descriptor& file) {
  // Going over this limit would be a fatal signal.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(SharedLayout)) {
    return Refused("the limit of a file's size is too low for shared memory");
  }
  file = Descriptor(
      static_cast<int>(syscall(SYS_memfd_create, "parashard", kCloseOnExecAndAllowSealing)));
  if (!file.is_open() || fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file.get(), sizeof(SharedLayout)) != 0 ||
      fcntl(file.get(), kAddSeals, kSealedSize) != 0) {
    return SystemError("cannot create shared memory");
  }
  PS_ASSIGN_OR_RETURN(auto memory, Map(file));
  memory->layout().nonce = UniqueId();
  memory->layout().requests.wants_signal = memory->layout().replies.wants_signal = 1;
  return memory;
}

absl::StatusOr<std::shared_ptr<SharedMemory>> SharedMemory::Map(const Descriptor& file) {
  const int seals = fcntl(file.get(), kGetSeals);
  struct stat info{};
  if (seals < 0 || (seals & kSealedSize) != kSealedSize || fstat(file.get(), &info) != 0 ||
      info.st_size != sizeof(SharedLayout)) {
    return Invalid("it is not the shared memory of a link");
  }
  void* address =
      mmap(nullptr, sizeof(SharedLayout), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) return SystemError("cannot map shared memory");
  madvise(address, sizeof(SharedLayout), MADV_DONTFORK);
  return std::shared_ptr<SharedMemory>(new SharedMemory(static_cast<SharedLayout*>(address)));
}

SharedMemory::~SharedMemory() { munmap(layout_, sizeof(SharedLayout)); }

std::shared_ptr<const void> AdoptBlock(std::shared_ptr<SharedMemory> memory, SharedQueue& queue,
                                       uint32_t page) {
  // The deleter keeps the mapping alive.
  return std::shared_ptr<std::atomic<uint32_t>>(
      &queue.references[page], [memory = std::move(memory)](auto* references) { --*references; });
}

std::optional<uint32_t> BlockAllocator::Allocate(size_t bytes) {
  const size_t pages =
      std::max<size_t>(1, (bytes + SharedQueue::kPageBytes - 1) / SharedQueue::kPageBytes);
  for (uint32_t first = 0, next = 0; first + pages <= SharedQueue::kPages;) {
    if (next >= first + pages) {
      std::fill_n(&blocks_[first], pages, first);
      lengths_[first] = pages;
      queue_.references[first] = 1;
      return first;
    }
    if (lengths_[next] > 0 && queue_.references[next] > 0) {
      first = next += lengths_[next];
    } else {
      next += std::max<uint32_t>(1, std::exchange(lengths_[next], 0));
    }
  }
  return std::nullopt;
}

std::optional<uint32_t> BlockAllocator::BlockOf(const Buffer& frame) const {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(frame.data()) - reinterpret_cast<uintptr_t>(queue_.arena.data());
  if (frame.size() == 0 || offset >= queue_.arena.size()) return std::nullopt;
  return blocks_[offset / SharedQueue::kPageBytes];
}

}  // namespace parashard
