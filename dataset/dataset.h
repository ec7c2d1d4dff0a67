#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/cancellation.h"
#include "dataset/file_reader.h"
#include "dataset/samples.h"

namespace parashard {

inline constexpr std::string_view kJobLimitName = "data.max_bad_rows";

struct LoadOptions {
  ReadOptions read;
  uint64_t max_bad_rows = 0;
  int threads = 1;
  std::string_view limit_name = kJobLimitName;  // What errors call `max_bad_rows`.
};

struct SampleRef {
  uint32_t block;
  uint32_t row;
};

// One trainer's samples, in memory.
struct Dataset {
  // Reads all the shares or fails. The result is the same on any number of threads.
  static absl::StatusOr<Dataset> Load(const std::vector<FileShare>& shares,
                                      const LoadOptions& options, const Cancellation& cancellation);

  uint64_t size() const;

  // Every sample once: in the order of the files, or shuffled by `seed`.
  std::vector<SampleRef> Order(std::optional<uint64_t> seed) const;

  std::optional<Schema> schema;  // Unknown if no file held anything.
  std::vector<Samples> blocks;
  uint64_t bad_row_count = 0;
  std::vector<std::string> first_bad_rows;
};

// The error for a bad row, which `description` tells of, that is one too many.
absl::Status TooManyBadRows(const std::string& description, uint64_t max_bad_rows,
                            std::string_view limit_name = kJobLimitName);

}  // namespace parashard
