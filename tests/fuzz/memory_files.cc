#include "tests/fuzz/memory_files.h"

#include <cerrno>
#include <utility>

#include "absl/strings/str_split.h"

namespace parashard {
namespace {

class MemoryFile final : public WritableFile, public ReadableFile {
 public:
  MemoryFile(std::string path, std::shared_ptr<std::string> bytes)
      : path_(std::move(path)), bytes_(std::move(bytes)), end_(bytes_->size()) {}

  absl::Status AppendAll(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) {
      PS_RETURN_IF_ERROR(WriteAt(end_, piece));
      end_ += piece.size();
    }
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) override {
    constexpr uint64_t kMostBytes = 4 << 20;
    if (offset > kMostBytes || bytes.size() > kMostBytes - offset)
      return absl::ErrnoToStatus(ENOSPC, path_);
    if (size() < offset) bytes_->resize(offset);
    bytes_->replace(offset, bytes.size(), bytes);
    return absl::OkStatus();
  }

  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status Read(uint64_t offset, std::span<char> bytes) const override {
    if (offset > size() || bytes.size() > size() - offset)
      return absl::DataLossError(path_ + " ends early");
    bytes_->copy(bytes.data(), bytes.size(), offset);
    return absl::OkStatus();
  }

  uint64_t size() const override { return bytes_->size(); }

 private:
  const std::string path_;
  const std::shared_ptr<std::string> bytes_;
  uint64_t end_;
};

std::string ParentOf(const std::string& key) {
  return key.substr(0, key.rfind('/', key.size() - 2) + 1);
}

std::string KeyOf(const std::string& path) {
  std::string key = "/";
  for (const std::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (name == "..") {
      key = ParentOf(key);
    } else if (name != ".") {
      absl::StrAppend(&key, name, "/");
    }
  }
  return key;
}

}  // namespace

absl::StatusOr<MemoryFiles::Bytes> MemoryFiles::Find(const std::string& path) const {
  const auto found = entries_.find(KeyOf(path));
  if (found == entries_.end()) return absl::ErrnoToStatus(ENOENT, path);
  if (found->second == nullptr) return absl::ErrnoToStatus(EISDIR, path);
  return found->second;
}

absl::StatusOr<std::unique_ptr<WritableFile>> MemoryFiles::Create(const std::string& path) {
  const auto bytes = std::make_shared<std::string>();
  PS_RETURN_IF_ERROR(CreateFolder(path + "/..").status());
  entries_[KeyOf(path)] = bytes;
  return std::make_unique<MemoryFile>(path, bytes);
}

absl::StatusOr<std::unique_ptr<WritableFile>> MemoryFiles::OpenToAppend(const std::string& path) {
  PS_ASSIGN_OR_RETURN(const Bytes bytes, Find(path));
  return std::make_unique<MemoryFile>(path, bytes);
}

absl::StatusOr<std::unique_ptr<ReadableFile>> MemoryFiles::Open(const std::string& path) {
  PS_ASSIGN_OR_RETURN(const Bytes bytes, Find(path));
  return std::make_unique<MemoryFile>(path, bytes);
}

absl::StatusOr<bool> MemoryFiles::CreateFolder(const std::string& path) {
  std::string key = KeyOf(path);
  const bool is_new = !entries_.contains(key);
  while (entries_.emplace(key, nullptr).second) key = ParentOf(key);
  return is_new;
}

absl::StatusOr<std::vector<std::string>> MemoryFiles::List(const std::string& folder) {
  const std::string key = KeyOf(folder);
  auto entry = entries_.find(key);
  if (entry == entries_.end()) return absl::ErrnoToStatus(ENOENT, folder);
  if (entry->second != nullptr) return absl::ErrnoToStatus(ENOTDIR, folder);
  std::vector<std::string> names;
  for (++entry; entry != entries_.end() && entry->first.starts_with(key); ++entry) {
    const std::string& inner = entry->first;
    if (ParentOf(inner) == key)
      names.push_back(inner.substr(key.size(), inner.size() - key.size() - 1));
  }
  return names;
}

absl::StatusOr<std::unique_ptr<FileLock>> MemoryFiles::Lock(const std::string&) {
  struct Unshared final : FileLock {
    absl::Status Rewrite(std::string_view) override { return absl::UnimplementedError(""); }
  };
  return std::make_unique<Unshared>();
}

absl::Status MemoryFiles::Link(const std::string& from, const std::string& to) {
  PS_ASSIGN_OR_RETURN(const Bytes bytes, Find(from));
  entries_[KeyOf(to)] = bytes;
  return absl::OkStatus();
}

absl::Status MemoryFiles::Rename(const std::string& from, const std::string& to) {
  const std::string old_key = KeyOf(from);
  std::map<std::string, Bytes> moved;
  for (const auto& [key, bytes] : entries_) {
    if (key.starts_with(old_key)) moved[KeyOf(to) + key.substr(old_key.size())] = bytes;
  }
  if (moved.empty()) return absl::ErrnoToStatus(ENOENT, from);
  PS_RETURN_IF_ERROR(Remove(from));
  PS_RETURN_IF_ERROR(Remove(to));
  entries_.merge(moved);
  return absl::OkStatus();
}

absl::Status MemoryFiles::Remove(const std::string& path) {
  const std::string key = KeyOf(path);
  std::erase_if(entries_, [&](const auto& entry) { return entry.first.starts_with(key); });
  return absl::OkStatus();
}

}  // namespace parashard
