#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/buffer.h"
#include "common/io/file_system.h"

// The names of stored files, and the header that starts each. See
// docs/internals/checkpoint-format.md.
namespace parashard {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

// Of checkpoints and of server folders.
inline constexpr uint32_t kStoredFormat = 2;
inline constexpr size_t kFileHeaderBytes = 16;
inline constexpr std::string_view kManifestMagic = "PSHDMNFT";
inline constexpr std::string_view kPartMagic = "PSHDPART";

// The meaning of `word` depends on the file: the checksum of its body, or a part's row size.
std::string FileHeader(std::string_view magic, uint32_t word);

// Checks the header at the start of `bytes`, and gives its word. An error names `path`.
absl::StatusOr<uint32_t> ReadFileHeader(std::string_view bytes, std::string_view magic,
                                        const std::string& path);

// A checksummed file is a header and a body. The body is read and verified at once.
std::string ChecksummedFile(std::string_view magic, std::string_view body);
absl::StatusOr<Buffer> ReadChecksummedFile(FileSystem& files, const std::string& path,
                                           std::string_view magic);

// `prefix` and then at least six digits, as in "log-000012".
std::string NumberedName(std::string_view prefix, uint64_t number);

// In ascending order, the numbers of those `names` that are a numbered name and then `suffix`.
std::vector<uint64_t> NumbersAmong(const std::vector<std::string>& names, std::string_view prefix,
                                   std::string_view suffix = "");

absl::Status Damaged(const std::string& path, std::string_view how);

// The low half of XXH3's 64-bit hash of the pieces, joined.
uint32_t Checksum(std::span<const std::string_view> pieces);
uint32_t Checksum(std::string_view bytes);

}  // namespace parashard
