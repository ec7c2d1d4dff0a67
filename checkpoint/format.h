#pragma once

// The header that starts every file of a checkpoint. See docs/checkpoints.md.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

inline constexpr uint32_t kCheckpointFormat = 1;
inline constexpr size_t kFileHeaderBytes = 16;
inline constexpr std::string_view kManifestMagic = "PSHDMNFT";
inline constexpr std::string_view kPartMagic = "PSHDPART";

// `word` is the file's own: a manifest's checksum, or a part's row size.
std::string FileHeader(std::string_view magic, uint32_t word);

// Checks the header at the start of `bytes`, and gives its word. An error names `path`.
absl::StatusOr<uint32_t> ReadFileHeader(std::string_view bytes, std::string_view magic,
                                        const std::string& path);

absl::Status Damaged(const std::string& path, std::string_view how);

uint32_t Crc32c(std::string_view bytes);

}  // namespace parashard
