#include "worker/report/object_log.h"

#include <utility>
#include <vector>

#include "checkpoint/format.h"

namespace parashard {
namespace {

constexpr char kEnding[] = ".jsonl";

std::string OlderFile(const std::string& path, uint64_t number) {
  return NumberedName(path + "-", number) + kEnding;
}

class ObjectLog final : public WritableFile {
 public:
  // `path` has no ending.
  ObjectLog(FileSystem& files, std::string path, std::string lines, uint64_t rotations)
      : files_(files), path_(std::move(path)), lines_(std::move(lines)), rotations_(rotations) {}

  absl::Status AppendAll(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) lines_ += piece;
    return absl::OkStatus();
  }

  absl::Status WriteAt(uint64_t, std::string_view) override { return Invalid("a log only grows"); }

  absl::Status Sync() override {
    constexpr size_t kLongest = 4 << 20;
    if (lines_.size() > kLongest) {
      const size_t older = lines_.find('\n', lines_.size() / 2) + 1;
      PS_RETURN_IF_ERROR(
          files_.ReplaceFile(OlderFile(path_, rotations_ + 1), lines_.substr(0, older)));
      ++rotations_;
      lines_.erase(0, older);
    }
    return files_.ReplaceFile(path_ + kEnding, lines_);
  }

 private:
  FileSystem& files_;
  const std::string path_;
  std::string lines_;
  uint64_t rotations_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WritableFile>> OpenObjectLog(FileSystem& files,
                                                            const std::string& folder,
                                                            const std::string& stem,
                                                            std::string lines, bool continues) {
  const std::string path = absl::StrCat(folder, "/", stem);
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  uint64_t rotations = 0;
  for (const uint64_t number : NumbersAmong(names, stem + "-", kEnding)) {
    if (continues) {
      rotations = number;
    } else {
      PS_RETURN_IF_ERROR(files.Remove(OlderFile(path, number)));
    }
  }
  auto log = std::make_unique<ObjectLog>(files, path, std::move(lines), rotations);
  PS_RETURN_IF_ERROR(log->Sync());
  return log;
}

}  // namespace parashard
