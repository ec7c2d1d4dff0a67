#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"

namespace parashard {

struct DataFile {
  std::string path;
  std::string name;  // As the pattern has it: the same on every host.
  uint64_t size = 0;
  // How many of the folders above it were found by a wildcard or a listing, and not named.
  uint32_t found_folders = 0;
};

// Whether the name is that of a Parquet or an Arrow file.
bool HasColumnarEnding(std::string_view path);

// False for a FIFO or a device, which gives its data only once.
bool CanBeReadAgain(const DataFile& file);

// With HOME in place of the "~" of a leading "~/".
std::string ExpandHome(const std::string& name);

// The path that a name stands for, in a job whose file is in `folder`.
std::string PathOf(const std::string& name, const std::string& folder);

// The files that `patterns` match, relative to `folder`: each once, in the order of the patterns
// and then by name. A folder stands for the files in it, but for those whose names start with
// "." or "_", and for those in its Hive-style folders, such as "day=1". A pattern that matches
// nothing is an error: NotFound. A remote one is taken as it is.
absl::StatusOr<std::vector<DataFile>> FindFiles(const std::vector<std::string>& patterns,
                                                const std::string& folder);

}  // namespace parashard
