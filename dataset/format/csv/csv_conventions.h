#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "dataset/format/columns.h"
#include "dataset/format/csv/csv_header.h"

namespace parashard {

// The conventions that are sniffed from a csv file's first rows. The other rows must follow them.
struct CsvConventions {
  // Fails if the file's numbers can be read in two ways, and `options` do not say which.
  static absl::StatusOr<CsvConventions> Observe(const RecordReader& reader,
                                                const FormatOptions& options,
                                                const CsvHeader& header, const ColumnRoles& roles);

  std::optional<char> proven_decimal;  // The mark of the numbers that can be read with only one.
  // More than the columns only if all rows end in empty cells. In a single row, an extra cell
  // means that a delimiter inside a value has shifted the rest.
  size_t cells_allowed;
  // The slots that are sparse only by default, and whose cells are numbers with many fractions.
  std::vector<size_t> continuous_slots;
};

}  // namespace parashard
