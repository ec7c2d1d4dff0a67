#include "checkpoint/format.h"

#include <cstring>

#include "absl/crc/crc32c.h"

namespace parashard {
namespace {

struct Header {
  char magic[8];
  uint32_t format;
  uint32_t word;
};
static_assert(sizeof(Header) == kFileHeaderBytes);

}  // namespace

std::string FileHeader(std::string_view magic, uint32_t word) {
  Header header{.format = kCheckpointFormat, .word = word};
  magic.copy(header.magic, sizeof(header.magic));
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

absl::StatusOr<uint32_t> ReadFileHeader(std::string_view bytes, std::string_view magic,
                                        const std::string& path) {
  if (bytes.size() < kFileHeaderBytes || !bytes.starts_with(magic)) {
    return Damaged(path, "it does not start as this file of a checkpoint should");
  }
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.format > kCheckpointFormat) {
    return Refused(path, " is in checkpoint format ", header.format,
                   ", and this parashard reads up to ", kCheckpointFormat,
                   ". Use a newer release.");
  }
  if (header.format == 0) return Damaged(path, "its format version is 0");
  return header.word;
}

absl::Status Damaged(const std::string& path, std::string_view how) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", how));
}

uint32_t Crc32c(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

}  // namespace parashard
