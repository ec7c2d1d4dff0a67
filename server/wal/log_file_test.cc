#include "server/wal/log_file.h"

#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr LogFileId kId{.lineage = 7, .number = 3, .position = 100};

class LogFileTest : public testing::Test {
 protected:
  LogFileTest() {
    const auto file = Must(CreateLogFile(files_, path_, kId));
    ends_ = {Must(files_.ReadFile(path_)).size()};
    for (const std::string& text : texts_) {
      const LogRecord record = {Buffer::CopyOf("x"), Buffer(), Buffer::CopyOf(text)};
      const uint64_t position = kId.position + ends_.size() - 1;
      Must(AppendRecord(*file, position, position, record));
      ends_.push_back(ends_.back() + StoredBytes(record));
    }
    whole_ = Must(files_.ReadFile(path_));
  }

  absl::StatusOr<std::vector<std::string>> Read(std::string_view bytes, const LogFileId& id = kId) {
    scratch_.Write("log", bytes);
    std::vector<std::string> texts;
    PS_ASSIGN_OR_RETURN(const LogExtent extent,
                        ReadLogFile(files_, path_, id, [&](const LogRecord& record) {
                          texts.emplace_back(record.at(2).view());
                          return absl::OkStatus();
                        }));
    EXPECT_EQ(extent.end_position, id.position + texts.size());
    return texts;
  }

  const std::vector<std::string> texts_ = {"first", "", std::string(1500, 'y')};
  const ScratchFolder scratch_;
  const std::string path_ = scratch_ / "log";
  PosixFileSystem files_;
  std::vector<size_t> ends_;  // Of the header and of each record.
  std::string whole_;
};

TEST_F(LogFileTest, ARecordThatIsCutShortIsLeftOut) {
  for (size_t size = ends_[0]; size <= whole_.size(); ++size) {
    const auto count = std::ranges::upper_bound(ends_, size) - ends_.begin() - 1;
    EXPECT_EQ(Must(Read(whole_.substr(0, size))),
              std::vector(texts_.begin(), texts_.begin() + count));
  }
}

TEST_F(LogFileTest, SoIsOneThatLostAnySectorUnlessALaterOneSaysThatItWasDurable) {
  const auto with_two_more = [&](size_t length, uint64_t durable) {
    scratch_.Write("log", whole_);
    const auto file = Must(files_.OpenToAppend(path_));
    const LogRecord record = {Buffer(), Buffer(), Buffer::CopyOf(std::string(length, 'z'))};
    Must(AppendRecord(*file, 103, 103, record));
    const uint64_t end = whole_.size() + StoredBytes(record);
    Must(AppendRecord(*file, 104, durable, record));
    return std::pair(Must(files_.ReadFile(path_)), end);
  };
  for (size_t length = 1000; length < 1512; length += 8) {
    const auto [bytes, end] = with_two_more(length, 103);
    for (size_t lost = whole_.size(); lost < end; lost += 512 - lost % 512) {
      std::string holed = bytes;
      std::fill_n(&holed[lost], 512 - lost % 512, '\0');
      ASSERT_EQ(Must(Read(holed)), texts_) << length << " " << lost;
      ASSERT_EQ(Must(Read(holed.substr(0, end))), texts_) << length << " " << lost;
    }
  }
  std::string holed = with_two_more(1500, 104).first;
  std::fill_n(&holed[2048], 512, '\0');
  EXPECT_TRUE(FailsWith(Read(holed), path_, "damaged"));
}

TEST_F(LogFileTest, AnyAlteredByteIsRefusedByName) {
  for (size_t at = 0; at < whole_.size(); ++at) {
    std::string altered = whole_;
    altered[at] ^= 0x10;
    EXPECT_TRUE(FailsWith(Read(altered), path_)) << at;
  }
}

TEST_F(LogFileTest, SoAreRecordsOrFilesOutOfPlace) {
  EXPECT_TRUE(
      FailsWith(Read(whole_.substr(0, ends_[0]) + whole_.substr(ends_[1])), path_, "its position"));
  EXPECT_TRUE(FailsWith(Read(whole_, {7, 4, 100}), path_, "out of place"));
  EXPECT_TRUE(FailsWith(Read(whole_, {8, 3, 100}), path_, "out of place"));
  EXPECT_TRUE(FailsWith(Read(whole_, {7, 3, 99}), path_, "goes on from record 100"));
}

}  // namespace
}  // namespace parashard
