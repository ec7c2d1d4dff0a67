#pragma once

#include <cstdint>
#include <vector>

#include "dataset/input/files.h"

namespace parashard {

// One record out of each `stride` in a row of `file`. Each `offset` below `stride` gets another.
struct FileShare {
  // The number, among the file's records, of the share's record `index`. Both count from 0.
  uint64_t RecordInFile(uint64_t index) const;

  DataFile file;
  uint32_t offset = 0;
  uint32_t stride = 1;
  uint32_t file_index = 0;  // In the list that was shared out.
};

// What trainer `rank` of `count` reads. Every record is in exactly one trainer's share. Files go
// out whole where that is nearly even; otherwise, if `may_split`, the large ones are shared.
std::vector<FileShare> ShareFiles(const std::vector<DataFile>& files, uint32_t rank, uint32_t count,
                                  bool may_split);

}  // namespace parashard
