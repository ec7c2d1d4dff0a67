#include "dataset/input/file_shares.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "common/hash.h"

namespace parashard {
namespace {

struct Assignment {
  std::vector<uint32_t> owners;  // For each file; `count` if it is shared.
  uint64_t heaviest_load = 0;
};

// Assigns the files of up to `largest` bytes greedily: largest first, to the least loaded trainer.
Assignment AssignFiles(const std::vector<DataFile>& files, uint32_t count, uint64_t largest) {
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return files[i].size; });
  Assignment assignment{std::vector<uint32_t>(files.size(), count)};
  std::vector<uint64_t> loads(count);
  for (const size_t i : order) {
    if (files[i].size > largest) continue;
    assignment.owners[i] = std::ranges::min_element(loads) - loads.begin();
    loads[assignment.owners[i]] += std::max<uint64_t>(files[i].size, 1);
  }
  assignment.heaviest_load = std::ranges::max(loads);
  return assignment;
}

}  // namespace

// Each run of `stride` records is rotated by a hash. Otherwise data that alternates, such as pairs
// of a positive and a negative, would give each trainer only one kind.
uint64_t FileShare::RecordInFile(uint64_t index) const {
  return index * stride + (offset + stride - Mix(index) % stride) % stride;
}

std::vector<FileShare> ShareFiles(const std::vector<DataFile>& files, uint32_t rank, uint32_t count,
                                  bool may_split) {
  uint64_t total = 0;
  for (const DataFile& file : files) total += file.size;
  const uint64_t fair = total / count;
  const uint64_t tolerance = fair / 10;
  Assignment assignment = AssignFiles(files, count, total);
  // Loads differ by no more than the largest file that is assigned whole.
  if (may_split && assignment.heaviest_load > fair + tolerance)
    assignment = AssignFiles(files, count, tolerance);

  std::vector<FileShare> shares;
  for (uint32_t i = 0; i < files.size(); ++i) {
    if (assignment.owners[i] == rank) shares.push_back({.file = files[i], .file_index = i});
    if (assignment.owners[i] == count) shares.push_back({files[i], rank, count, i});
  }
  return shares;
}

}  // namespace parashard
