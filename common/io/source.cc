#include "common/io/source.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "common/os/descriptor.h"

namespace parashard {
namespace {

class FileSource final : public Source {
 public:
  FileSource(Descriptor fd, const Cancellation& cancellation)
      : fd_(std::move(fd)), cancellation_(cancellation) {}

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    while (true) {
      PS_RETURN_IF_ERROR(cancellation_.status());
      pollfd readable{.fd = fd_.get(), .events = POLLIN};
      if (poll(&readable, 1, /*timeout=*/50) <= 0) continue;
      const ssize_t count = read(fd_.get(), bytes.data(), bytes.size());
      if (count >= 0) return count;
      if (errno != EINTR && errno != EAGAIN) return SystemError("cannot read the file");
    }
  }

 private:
  const Descriptor fd_;
  const Cancellation& cancellation_;
};

class PrependedSource final : public Source {
 public:
  PrependedSource(std::string prefix, std::unique_ptr<Source> rest)
      : prefix_(std::move(prefix)), rest_(std::move(rest)) {}

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    if (prefix_.empty()) return rest_->Read(bytes);
    const size_t count = prefix_.copy(bytes.data(), bytes.size());
    prefix_.erase(0, count);
    return count;
  }

 private:
  std::string prefix_;
  const std::unique_ptr<Source> rest_;
};

}  // namespace

absl::StatusOr<bool> Source::AppendTo(std::string& text, size_t count) {
  size_t filled = text.size();
  text.resize(filled + count);
  absl::StatusOr<size_t> read = 1;
  while (filled < text.size() && read.ok() && *read > 0) {
    read = Read(std::span(text).subspan(filled));
    filled += read.value_or(0);
  }
  text.resize(filled);
  PS_RETURN_IF_ERROR(read.status());
  return *read == 0;
}

absl::StatusOr<std::unique_ptr<Source>> OpenFile(const std::string& path,
                                                 const Cancellation& cancellation) {
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd.is_open()) return SystemError("cannot open the file");
  return std::make_unique<FileSource>(std::move(fd), cancellation);
}

std::unique_ptr<Source> Prepend(std::string prefix, std::unique_ptr<Source> rest) {
  return std::make_unique<PrependedSource>(std::move(prefix), std::move(rest));
}

}  // namespace parashard
