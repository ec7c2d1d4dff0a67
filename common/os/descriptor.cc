#include "common/os/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

namespace parashard {
namespace {

// Fork handlers are global to the process. The list is never destroyed, as threads may outlive
// main.
struct ForkList {
  static ForkList& Get() {
    static ForkList* const list = [] {
      pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                     [] {
                       for (const int fd : Get().descriptors) close(fd);
                       Get().descriptors.clear();
                       Get().mutex.unlock();
                     });
      return new ForkList;
    }();
    return *list;
  }

  std::mutex mutex;
  std::vector<int> descriptors;
};

}  // namespace

ClosedInForks::ClosedInForks(int fd) : fd_(fd) {
  const std::lock_guard lock(ForkList::Get().mutex);
  ForkList::Get().descriptors.push_back(fd);
}

ClosedInForks::~ClosedInForks() {
  const std::lock_guard lock(ForkList::Get().mutex);
  std::erase(ForkList::Get().descriptors, fd_);
}

absl::Status SystemError(std::string_view what) { return absl::ErrnoToStatus(errno, what); }

void Descriptor::Close() {
  if (is_open()) close(std::exchange(fd_, -1));
}

absl::StatusOr<Pipe> Pipe::Create() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot create a pipe");
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::Status WriteAll(int fd, std::string_view bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return SystemError(absl::StrCat("cannot write ", what));
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace parashard
