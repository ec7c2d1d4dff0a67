#include "checkpoint/format.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

#define XXH_STATIC_LINKING_ONLY
#include "xxhash.h"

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
  Header header{.format = kStoredFormat, .word = word};
  magic.copy(header.magic, sizeof(header.magic));
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

absl::StatusOr<uint32_t> ReadFileHeader(std::string_view bytes, std::string_view magic,
                                        const std::string& path) {
  if (bytes.size() < kFileHeaderBytes || !bytes.starts_with(magic)) {
    return Damaged(path, "it does not start as this kind of file should");
  }
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.format > kStoredFormat) {
    return Refused(path, " is in format ", header.format, ", and this parashard reads up to ",
                   kStoredFormat, ". Use a newer release.");
  }
  if (header.format == 0) return Damaged(path, "its format version is 0");
  return header.word;
}

absl::Status Damaged(const std::string& path, std::string_view how) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", how));
}

std::string ChecksummedFile(std::string_view magic, std::string_view body) {
  return absl::StrCat(FileHeader(magic, Checksum(body)), body);
}

absl::StatusOr<Buffer> ReadChecksummedFile(FileSystem& files, const std::string& path,
                                           std::string_view magic) {
  PS_ASSIGN_OR_RETURN(const std::string bytes, files.ReadFile(path));
  PS_ASSIGN_OR_RETURN(const uint32_t checksum, ReadFileHeader(bytes, magic, path));
  Buffer body = Buffer::CopyOf(std::string_view(bytes).substr(kFileHeaderBytes));
  if (Checksum(body.view()) != checksum) return Damaged(path, "it does not match its checksum");
  return body;
}

std::string NumberedName(std::string_view prefix, uint64_t number) {
  return absl::StrFormat("%s%06d", prefix, number);
}

std::vector<uint64_t> NumbersAmong(const std::vector<std::string>& names, std::string_view prefix,
                                   std::string_view suffix) {
  std::vector<uint64_t> numbers;
  for (std::string_view name : names) {
    uint64_t number = 0;
    if (absl::ConsumeSuffix(&name, suffix) &&
        absl::SimpleAtoi(absl::StripPrefix(name, prefix), &number) &&
        name == NumberedName(prefix, number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Abseil's CRC32C, as it is prebuilt, uses no special instructions and would slow the log down.
uint32_t Checksum(std::span<const std::string_view> pieces) {
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces)
    XXH3_64bits_update(&state, piece.data(), piece.size());
  return XXH3_64bits_digest(&state);
}

uint32_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace parashard
