#include "common/io/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <utility>

#include "common/os/descriptor.h"

namespace parashard {
namespace {

absl::Status ToStatus(const std::error_code& error, std::string_view what) {
  return error ? absl::ErrnoToStatus(error.value(), what) : absl::OkStatus();
}

class PosixFileLock final : public FileLock {
 public:
  PosixFileLock(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  absl::Status Rewrite(std::string_view bytes) override {
    if (lseek(fd_.get(), 0, SEEK_SET) != 0) return SystemError("cannot write " + path_);
    PS_RETURN_IF_ERROR(WriteAll(fd_.get(), bytes, path_));
    if (ftruncate(fd_.get(), bytes.size()) != 0) return SystemError("cannot write " + path_);
    // A network file system sends the bytes on when any descriptor of the file is closed.
    Descriptor(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)).Close();
    return absl::OkStatus();
  }

 private:
  const Descriptor fd_;
  const std::string path_;
};

class PosixWritableFile final : public WritableFile {
 public:
  PosixWritableFile(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  absl::Status AppendAll(std::span<const std::string_view> pieces) override {
    while (!pieces.empty()) {
      const auto batch = pieces.first(std::min<size_t>(pieces.size(), IOV_MAX));
      pieces = pieces.subspan(batch.size());
      std::vector<iovec> vectors;
      vectors.reserve(batch.size());
      for (const std::string_view piece : batch) {
        vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
      }
      // If this stops early, writing the rest piece by piece finds out why.
      size_t written = std::max<ssize_t>(0, writev(fd_.get(), vectors.data(), vectors.size()));
      for (const std::string_view piece : batch) {
        const size_t done = std::min(written, piece.size());
        written -= done;
        PS_RETURN_IF_ERROR(WriteAll(fd_.get(), piece.substr(done), path_));
        appended_ += piece.size();
      }
    }
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = pwrite(fd_.get(), bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return SystemError("cannot write " + path_);
      bytes.remove_prefix(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    return fsync(fd_.get()) == 0 ? absl::OkStatus() : SystemError("cannot write " + path_);
  }

  void WriteBehind() override {
    constexpr uint64_t kChunk = kWriteBehindBytes;
    const uint64_t appended = appended_;
    if (appended - sent_ < kChunk) return;
    sync_file_range(fd_.get(), sent_, appended - sent_, SYNC_FILE_RANGE_WRITE);
    if (sent_ > 4 * kChunk) {
      const uint64_t end = sent_ - 4 * kChunk;
      const uint64_t begin = end - std::min(end, 32 * kChunk);
      posix_fadvise(fd_.get(), begin, end - begin, POSIX_FADV_DONTNEED);
    }
    sent_ = appended;
  }

 private:
  Descriptor fd_;
  std::string path_;
  std::atomic<uint64_t> appended_ = 0;
  uint64_t sent_ = 0;
};

class PosixReadableFile final : public ReadableFile {
 public:
  PosixReadableFile(Descriptor fd, std::string path, uint64_t size)
      : fd_(std::move(fd)), path_(std::move(path)), size_(size) {}

  absl::Status Read(uint64_t offset, std::span<char> bytes) const override {
    while (!bytes.empty()) {
      const ssize_t count = pread(fd_.get(), bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return SystemError("cannot read " + path_);
      if (count == 0) return absl::DataLossError(absl::StrCat(path_, " ends at byte ", offset));
      bytes = bytes.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  uint64_t size() const override { return size_; }

 private:
  Descriptor fd_;
  std::string path_;
  uint64_t size_;
};

}  // namespace

absl::Status WritableFile::Append(std::string_view bytes) {
  PS_RETURN_IF_ERROR(AppendAll({&bytes, 1}));
  WriteBehind();
  return absl::OkStatus();
}

absl::StatusOr<std::string> FileSystem::ReadFile(const std::string& path) {
  PS_ASSIGN_OR_RETURN(const auto file, Open(path));
  std::string bytes(file->size(), '\0');
  PS_RETURN_IF_ERROR(file->Read(0, bytes));
  return bytes;
}

absl::Status FileSystem::WriteFile(const std::string& path, std::string_view bytes) {
  PS_ASSIGN_OR_RETURN(const auto file, Create(path));
  PS_RETURN_IF_ERROR(file->Append(bytes));
  return file->Sync();
}

absl::Status FileSystem::ReplaceFile(const std::string& path, std::string_view bytes) {
  PS_RETURN_IF_ERROR(WriteFile(path + ".partial", bytes));
  PS_RETURN_IF_ERROR(Rename(path + ".partial", path));
  return Sync(std::filesystem::path(path).parent_path());
}

absl::StatusOr<bool> FileSystem::PutIfAbsent(const std::string& path, std::string_view) {
  return absl::UnimplementedError(path + " is not in object storage");
}

absl::StatusOr<std::unique_ptr<WritableFile>> PosixFileSystem::Create(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd.is_open()) return SystemError("cannot create " + path);
  return std::make_unique<PosixWritableFile>(std::move(fd), path);
}

absl::StatusOr<std::unique_ptr<WritableFile>> PosixFileSystem::OpenToAppend(
    const std::string& path) {
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd.is_open() || lseek(fd.get(), 0, SEEK_END) < 0) return SystemError("cannot open " + path);
  return std::make_unique<PosixWritableFile>(std::move(fd), path);
}

absl::StatusOr<std::unique_ptr<ReadableFile>> PosixFileSystem::Open(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!fd.is_open() || fstat(fd.get(), &info) != 0) return SystemError("cannot open " + path);
  if (S_ISDIR(info.st_mode)) return Invalid(path, " is a folder, not a file");
  return std::make_unique<PosixReadableFile>(std::move(fd), path, info.st_size);
}

absl::StatusOr<bool> PosixFileSystem::CreateFolder(const std::string& path) {
  std::error_code error;
  const bool created = std::filesystem::create_directories(path, error);
  PS_RETURN_IF_ERROR(ToStatus(error, "cannot create the folder " + path));
  return created;
}

absl::StatusOr<std::vector<std::string>> PosixFileSystem::List(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  PS_RETURN_IF_ERROR(ToStatus(error, "cannot list " + folder));
  return names;
}

absl::Status PosixFileSystem::Sync(const std::string& path) {
  const Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Some network file systems answer EINVAL: they have nothing to flush for a folder.
  if (fd.is_open() && (fsync(fd.get()) == 0 || errno == EINVAL)) return absl::OkStatus();
  return SystemError("cannot sync " + path);
}

absl::StatusOr<std::unique_ptr<FileLock>> PosixFileSystem::Lock(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!fd.is_open()) return SystemError("cannot create " + path);
  // Any other error is that of a file system with no locks, which must still be usable.
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::UnavailableError(path + " is locked");
  }
  return std::make_unique<PosixFileLock>(std::move(fd), path);
}

absl::Status PosixFileSystem::Link(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  return SystemError(absl::StrCat("cannot link ", from, " to ", to));
}

absl::Status PosixFileSystem::Rename(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  return SystemError(absl::StrCat("cannot rename ", from, " to ", to));
}

absl::Status PosixFileSystem::Remove(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return ToStatus(error, "cannot remove " + path);
}

}  // namespace parashard
