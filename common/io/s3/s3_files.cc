#include "common/io/s3/s3_files.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "common/random.h"

namespace parashard {
namespace {

std::string UniqueWriter() { return absl::StrCat(absl::Hex(UniqueId())); }

class ObjectWriter final : public WritableFile {
 public:
  ObjectWriter(const S3Client& client, S3Url url) : client_(client), url_(std::move(url)) {}
  ~ObjectWriter() override {
    if (!upload_.empty() && !is_complete_) client_.AbortUpload(url_, upload_);
  }

  absl::Status AppendAll(std::span<const std::string_view> pieces) override {
    if (is_complete_) return CannotChange();
    for (const std::string_view piece : pieces) {
      unsent_ += piece;
      size_ += piece.size();
      if (unsent_.size() >= PartBytes()) PS_RETURN_IF_ERROR(SendPart());
    }
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t, std::string_view) override { return CannotChange(); }

  absl::Status Sync() override {
    if (is_complete_) return absl::OkStatus();
    if (!upload_.empty() && !unsent_.empty()) PS_RETURN_IF_ERROR(SendPart());
    PS_RETURN_IF_ERROR(upload_.empty() ? client_.Put(url_, unsent_) : Complete());
    is_complete_ = true;
    std::string().swap(unsent_);
    return absl::OkStatus();
  }

 private:
  // S3 takes 10,000 parts of 5 MiB or more. They grow, so that an object may have a terabyte.
  size_t PartBytes() const { return (size_t{5} << 20) * (1 + etags_.size() / 200); }

  absl::Status SendPart() {
    if (upload_.empty()) {
      PS_ASSIGN_OR_RETURN(upload_, client_.BeginUpload(url_));
    }
    PS_ASSIGN_OR_RETURN(std::string etag,
                        client_.UploadPart(url_, upload_, etags_.size() + 1, unsent_));
    etags_.push_back(std::move(etag));
    unsent_.clear();
    return absl::OkStatus();
  }

  absl::Status Complete() const {
    absl::Status completed = client_.CompleteUpload(url_, upload_, etags_);
    if (!absl::IsNotFound(completed)) return completed;
    // If a reply was lost, the store has forgotten the upload by the next try.
    const absl::StatusOr<S3Client::ObjectInfo> object = client_.Head(url_);
    return object.ok() && object->size == size_ ? absl::OkStatus() : completed;
  }

  absl::Status CannotChange() const {
    return Invalid("cannot write ", url_.ToString(), ": an object cannot be changed in place");
  }

  const S3Client& client_;
  const S3Url url_;
  uint64_t size_ = 0;
  std::string unsent_;
  std::string upload_;  // Its id. Empty until the first part is full.
  std::vector<std::string> etags_;
  bool is_complete_ = false;
};

class ObjectReader final : public ReadableFile {
 public:
  // Enough for a manifest or a part's header. Each further request asks for four times as much.
  static constexpr uint64_t kFirstBytes = 16 << 10;
  static constexpr uint64_t kMostBytes = 8 << 20;

  ObjectReader(const S3Client& client, S3Url url, S3Client::Range first)
      : client_(client),
        url_(std::move(url)),
        object_(std::move(first.object)),
        window_(std::move(first.bytes)) {}

  absl::Status Read(uint64_t offset, std::span<char> bytes) const override {
    const std::lock_guard lock(mutex_);
    while (!bytes.empty()) {
      if (offset < start_ || offset - start_ >= window_.size()) PS_RETURN_IF_ERROR(Fetch(offset));
      const size_t count = window_.copy(bytes.data(), bytes.size(), offset - start_);
      bytes = bytes.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  uint64_t size() const override { return object_.size; }

 private:
  absl::Status Fetch(uint64_t offset) const {
    S3Client::Range range;
    if (offset < size()) {
      const uint64_t count = std::clamp<uint64_t>(4 * window_.size(), kFirstBytes, kMostBytes);
      PS_ASSIGN_OR_RETURN(range, client_.Get(url_, offset, count, object_.etag));
    }
    if (range.bytes.empty())
      return absl::DataLossError(absl::StrCat(url_.ToString(), " ends at byte ", offset));
    window_ = std::move(range.bytes);
    start_ = offset;
    return absl::OkStatus();
  }

  const S3Client& client_;
  const S3Url url_;
  const S3Client::ObjectInfo object_;
  mutable std::mutex mutex_;
  mutable std::string window_;
  mutable uint64_t start_ = 0;  // Of the window.
};

class ObjectLock final : public FileLock {
 public:
  ObjectLock(const S3Client& client, S3Url url, std::string holder)
      : client_(client), url_(std::move(url)), holder_(std::move(holder)) {}
  ~ObjectLock() override {
    if (FindOwnEtag().ok()) client_.Delete(url_).IgnoreError();
  }

  absl::Status Rewrite(std::string_view bytes) override {
    PS_ASSIGN_OR_RETURN(const std::string etag, FindOwnEtag());
    PS_ASSIGN_OR_RETURN(const bool is_own, client_.PutIf(url_, bytes, etag, holder_));
    return is_own ? absl::OkStatus() : TakenOver();
  }

 private:
  absl::StatusOr<std::string> FindOwnEtag() const {
    PS_ASSIGN_OR_RETURN(const S3Client::ObjectInfo object, client_.Head(url_));
    if (object.writer != holder_) return TakenOver();
    return object.etag;
  }

  absl::Status TakenOver() const { return Refused(url_.ToString(), " has been taken over"); }

  const S3Client& client_;
  const S3Url url_;
  const std::string holder_;
};

}  // namespace

std::unique_ptr<WritableFile> CreateObject(const S3Client& client, S3Url url) {
  return std::make_unique<ObjectWriter>(client, std::move(url));
}

absl::StatusOr<std::unique_ptr<ReadableFile>> OpenObject(const S3Client& client, S3Url url) {
  PS_ASSIGN_OR_RETURN(S3Client::Range first, client.Get(url, 0, ObjectReader::kFirstBytes, ""));
  return std::make_unique<ObjectReader>(client, std::move(url), std::move(first));
}

absl::StatusOr<std::unique_ptr<FileLock>> LockObject(const S3Client& client, const S3Url& url) {
  // An etag may be a hash of the bytes, so those of two holders must differ.
  const std::string holder = UniqueWriter();
  PS_ASSIGN_OR_RETURN(const bool is_taken, client.PutIf(url, holder, "", holder));
  if (!is_taken) return absl::UnavailableError(url.ToString() + " is locked");
  auto lock = std::make_unique<ObjectLock>(client, url, holder);
  PS_ASSIGN_OR_RETURN(const bool is_taken_twice, PutNewObject(client, url, holder));
  if (!is_taken_twice) return lock;
  client.Delete(url).IgnoreError();
  return Refused("the store of ", url.ToString(),
                 " ignores the condition If-None-Match, so two jobs could overwrite each other's "
                 "checkpoints. Use one that has conditional writes.");
}

absl::StatusOr<bool> PutNewObject(const S3Client& client, const S3Url& url,
                                  std::string_view bytes) {
  return client.PutIf(url, bytes, "", UniqueWriter());
}

}  // namespace parashard
