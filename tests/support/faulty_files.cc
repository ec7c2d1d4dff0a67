#include "tests/support/faulty_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/log/absl_check.h"

namespace parashard {
namespace {

struct stat InfoOf(const Descriptor& fd) {
  struct stat info{};
  fstat(fd.get(), &info);
  return info;
}

Descriptor OpenPath(const std::string& path, int flags = O_RDONLY) {
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC));
}

}  // namespace

class FaultyFiles::File final : public WritableFile {
 public:
  File(FaultyFiles& files, std::unique_ptr<WritableFile> real, uint64_t inode, std::string path)
      : files_(files), real_(std::move(real)), inode_(inode), path_(std::move(path)) {}

  absl::Status AppendAll(std::span<const std::string_view> pieces) override {
    const std::lock_guard lock(files_.mutex_);
    const bool had_failed = files_.has_failed_;
    absl::Status allowed = files_.CountWrite(path_);
    if (allowed.ok()) return real_->AppendAll(pieces);
    if (!had_failed) PS_RETURN_IF_ERROR(real_->AppendAll(pieces.first(pieces.size() / 2)));
    return allowed;
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    const std::lock_guard lock(files_.mutex_);
    PS_RETURN_IF_ERROR(files_.CountWrite(path_));
    return real_->WriteAt(offset, bytes);
  }

  absl::Status Sync() override {
    const std::lock_guard lock(files_.mutex_);
    PS_RETURN_IF_ERROR(files_.CountWrite(path_));
    files_.NoteSynced(inode_);
    return absl::OkStatus();
  }

 private:
  FaultyFiles& files_;
  const std::unique_ptr<WritableFile> real_;
  const uint64_t inode_;
  const std::string path_;
};

absl::Status FaultyFiles::CountWrite(std::string_view path) {
  if (!writes_left_ || !path.starts_with(disk_)) return absl::OkStatus();
  if (*writes_left_ > 0) {
    --*writes_left_;
    return absl::OkStatus();
  }
  has_failed_ = true;
  if (on_death_) std::exchange(on_death_, nullptr)();
  return absl::ResourceExhaustedError("No space left on device");
}

void FaultyFiles::NoteName(const std::string& path, const std::string& old_path) {
  const std::filesystem::path parts(path);
  NewName& name = names_.emplace_back(OpenPath(parts.parent_path()), 0, parts.filename(),
                                      std::filesystem::path(old_path).filename());
  name.folder_inode = InfoOf(name.folder).st_ino;
  if (!old_path.empty() && std::filesystem::is_regular_file(path)) name.replaced = *ReadFile(path);
}

void FaultyFiles::NoteSynced(uint64_t inode) {
  for (Unsynced& file : files_) {
    if (file.inode == inode) file.synced_size = InfoOf(file.fd).st_size;
  }
  std::erase_if(names_, [&](const NewName& name) { return name.folder_inode == inode; });
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFiles::Track(
    const std::string& path, absl::StatusOr<std::unique_ptr<WritableFile>> file) {
  if (!file.ok()) return file;
  Descriptor fd = OpenPath(path, O_WRONLY);
  const struct stat info = InfoOf(fd);
  // Looking for removed files takes a system call for each file, so it is done only now and then.
  const bool prunes = ++tracked_ % 32 == 0;
  std::erase_if(files_, [&](const Unsynced& known) {
    return known.inode == info.st_ino || (prunes && InfoOf(known.fd).st_nlink == 0);
  });
  files_.emplace_back(std::move(fd), info.st_ino, info.st_size);
  return std::make_unique<File>(*this, *std::move(file), info.st_ino, path);
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFiles::Create(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(At("cannot create " + path, CountWrite(path)));
  NoteName(path);
  return Track(path, PosixFileSystem::Create(path));
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFiles::OpenToAppend(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return Track(path, PosixFileSystem::OpenToAppend(path));
}

absl::StatusOr<bool> FaultyFiles::CreateFolder(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(CountWrite(path));
  PS_ASSIGN_OR_RETURN(const bool is_new, PosixFileSystem::CreateFolder(path));
  if (is_new) NoteName(path);
  return is_new;
}

absl::Status FaultyFiles::Sync(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(CountWrite(path));
  const Descriptor fd = OpenPath(path);
  if (!fd.is_open()) return SystemError("cannot sync " + path);
  NoteSynced(InfoOf(fd).st_ino);
  return absl::OkStatus();
}

absl::Status FaultyFiles::Rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  PS_RETURN_IF_ERROR(CountWrite(to));
  NoteName(to, from);
  return PosixFileSystem::Rename(from, to);
}

absl::Status FaultyFiles::Remove(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (dies_) PS_RETURN_IF_ERROR(CountWrite(path));
  return PosixFileSystem::Remove(path);
}

void FaultyFiles::FillAfter(uint64_t writes, std::string disk) {
  const std::lock_guard lock(mutex_);
  disk_ = std::move(disk);
  writes_left_ = writes;
}

void FaultyFiles::DieAfter(uint64_t writes, std::function<void()> on_death) {
  const std::lock_guard lock(mutex_);
  writes_left_ = writes;
  dies_ = true;
  on_death_ = std::move(on_death);
}

void FaultyFiles::Heal() {
  const std::lock_guard lock(mutex_);
  writes_left_.reset();
  disk_.clear();
  dies_ = has_failed_ = false;
  on_death_ = nullptr;
}

bool FaultyFiles::has_failed() {
  const std::lock_guard lock(mutex_);
  return has_failed_;
}

void FaultyFiles::CutPower(Random& random) {
  const std::lock_guard lock(mutex_);
  // One draw for all, as what is left to lose may differ from run to run of one seed.
  const double kept = std::max(0.0, 2 * random.Uniform() - 1);
  for (const Unsynced& file : std::exchange(files_, {})) {
    const uint64_t unsynced = InfoOf(file.fd).st_size - file.synced_size;
    ABSL_CHECK_EQ(ftruncate(file.fd.get(), file.synced_size + unsynced * kept), 0);
  }
  for (size_t left = std::ceil(names_.size() * (1 - kept)); left > 0; --left, names_.pop_back()) {
    const NewName& name = names_.back();
    const std::string folder = absl::StrCat("/proc/self/fd/", name.folder.get(), "/");
    std::error_code gone;
    if (name.old_name.empty()) {
      std::filesystem::remove_all(folder + name.name, gone);
    } else {
      std::filesystem::rename(folder + name.name, folder + name.old_name, gone);
    }
    if (name.replaced) std::ofstream(folder + name.name, std::ios::binary) << *name.replaced;
  }
  names_.clear();
}

}  // namespace parashard
