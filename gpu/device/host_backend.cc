#include "gpu/device/host_backend.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "common/flush_denormals.h"
#include "gpu/kernels/all.h"

namespace parashard {

Failure HostBackend::FreeMemory(size_t& bytes) {
  std::ifstream figures("/proc/meminfo");
  for (std::string word; figures >> word;) {
    if (word != "MemAvailable:" || !(figures >> bytes)) continue;
    bytes <<= 10;
    return nullptr;
  }
  return "/proc/meminfo does not tell the free memory";
}

Failure HostBackend::Allocate(size_t bytes, void*& memory) {
  memory = std::malloc(bytes);
  return memory == nullptr ? "it is out of memory" : nullptr;
}

Failure HostBackend::Free(void* memory) {
  std::free(memory);
  return nullptr;
}

Failure HostBackend::Clear(void* memory, size_t bytes) {
  std::memset(memory, 0, bytes);
  return nullptr;
}

Failure HostBackend::Copy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return nullptr;
}

Failure HostBackend::Launch(size_t kernel, const void* body, Grid grid) {
  constexpr size_t kLanesPerTask = 16384;
  const size_t share = std::max<size_t>(kLanesPerTask / grid.lanes, 1);
  Kernels::Visit(kernel, body, [&](const auto& run) {
    pool_.ParallelFor((grid.items + share - 1) / share, [&](size_t task) {
      const FlushDenormals flush;
      const size_t end = std::min<size_t>(grid.items, (task + 1) * share);
      for (size_t item = task * share; item < end; ++item) {
        for (uint32_t lane = 0; lane < grid.lanes; ++lane) run(item, lane);
      }
    });
  });
  return nullptr;
}

Failure HostBackend::SortPairs(const uint32_t* keys, const uint32_t* values, uint32_t count,
                               int bits, uint32_t* sorted_keys, uint32_t* sorted_values) {
  constexpr int kDigitBits = 11;
  std::vector<std::pair<uint32_t, uint32_t>> pairs(count);
  std::vector<std::pair<uint32_t, uint32_t>> moved(count);
  for (uint32_t i = 0; i < count; ++i) pairs[i] = {keys[i], values[i]};
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    const uint32_t mask = (1U << std::min(kDigitBits, bits - shift)) - 1;
    std::array<uint32_t, 1 << kDigitBits> starts{};
    for (const auto& pair : pairs) ++starts[pair.first >> shift & mask];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const auto& pair : pairs) moved[starts[pair.first >> shift & mask]++] = pair;
    pairs.swap(moved);
  }
  for (uint32_t i = 0; i < count; ++i) std::tie(sorted_keys[i], sorted_values[i]) = pairs[i];
  return nullptr;
}

Failure HostBackend::InclusiveSum(const uint32_t* values, uint32_t count, uint32_t* sums) {
  std::inclusive_scan(values, values + count, sums);
  return nullptr;
}

Failure HostBackend::Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                              float* product) {
  const FlushDenormals flush;
  parashard::Multiply(a, b, rows, columns, depth, product);
  return nullptr;
}

}  // namespace parashard
