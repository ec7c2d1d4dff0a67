#pragma once

#include <string_view>

#include "dataset/file_reader.h"

namespace parashard {

// Reads `bytes` as a file, with a survey of its slots if it needs one, and returns all its chunks
// as one. Aborts if the samples break an invariant, which no input may cause.
absl::StatusOr<ParsedChunk> ReadAnyInput(std::string_view bytes, ReadOptions options);

// One of 256 usual and unusual ways to read `format`. The columns are y, w, x, a and b.
ReadOptions OptionsOf(Format format, uint8_t choices);

}  // namespace parashard
