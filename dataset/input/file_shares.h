#pragma once

#include <cstdint>
#include <vector>

#include "dataset/input/files.h"

namespace parashard {

// An input split: one record out of every `stride` consecutive records of `file`. The shares with
// the offsets 0 to `stride` - 1 are disjoint, and cover the file.
struct FileShare {
  // The number, among the file's records, of the share's record `index`. Both count from 0.
  uint64_t RecordInFile(uint64_t index) const;

  DataFile file;
  uint32_t offset = 0;
  uint32_t stride = 1;
  uint32_t file_index = 0;  // In the list that ShareFiles was given.
};

// Returns what trainer `rank` of `count` reads. Every record is in exactly one trainer's share.
// Files are assigned whole if that is nearly even; otherwise, if `may_split`, the large ones are
// split among all trainers.
std::vector<FileShare> ShareFiles(const std::vector<DataFile>& files, uint32_t rank, uint32_t count,
                                  bool may_split);

}  // namespace parashard
