#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dataset/format/options.h"
#include "dataset/input/records.h"

namespace parashard {

struct CsvHeader {
  Dialect dialect;
  std::vector<std::string> names;  // Canonical.
  uint64_t line = 0;               // 0 if the file has no header.
};

// Sniffs the delimiter and the columns from the start of a file that is not empty. With
// `options.columns` the file needs no header. Otherwise the header is the early line that has most
// of the columns that `options` names, and lines above it are a title. Fails if a file with no
// header could lack either its label or its weight.
absl::StatusOr<CsvHeader> FindCsvHeader(const RecordReader& reader, const FormatOptions& options);

}  // namespace parashard
