#pragma once

#include <string_view>
#include <utility>

#include "common/status.h"

namespace parashard {

// The error for the current errno: "`what`: No such file or directory".
absl::Status SystemError(std::string_view what);

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { Close(); }

  void Close();
  bool is_open() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

// While this exists, a forked child closes its copy of a descriptor that someone else owns.
class ClosedInForks {
 public:
  explicit ClosedInForks(int fd);
  ~ClosedInForks();
  ClosedInForks(const ClosedInForks&) = delete;

 private:
  const int fd_;
};

struct Pipe {
  // Neither end is inherited by programs that this process starts.
  static absl::StatusOr<Pipe> Create();

  Descriptor read_end;
  Descriptor write_end;
};

// Lifts the soft limit, usually 1024, to the hard one. Each channel takes ten descriptors.
void RaiseDescriptorLimit();

// Writes all of `bytes`. An error names `what`.
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view what);

}  // namespace parashard
