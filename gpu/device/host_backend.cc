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

#include "common/os/flush_denormals.h"
#include "gpu/device/host_lanes.h"
#include "gpu/kernels/all.h"

namespace parashard {
namespace {

struct PastEvent final : Event {
  Failure Wait() override { return nullptr; }
};

struct HostGraph final : Graph {
  explicit HostGraph(std::vector<std::function<void()>> captured) : works(std::move(captured)) {}

  Failure Launch() override {
    for (const auto& work : works) work();
    return nullptr;
  }

  const std::vector<std::function<void()>> works;
};

void RadixSort(const uint32_t* keys, const uint32_t* values, uint32_t count, int bits,
               uint32_t* sorted_keys, uint32_t* sorted_values) {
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
}

}  // namespace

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
  return memory == nullptr ? kOutOfMemory : nullptr;
}

Failure HostBackend::Free(void* memory) {
  std::free(memory);
  return nullptr;
}

Failure HostBackend::Do(Work work) {
  captured_ ? captured_->push_back(std::move(work)) : work();
  return nullptr;
}

Failure HostBackend::Clear(void* memory, size_t bytes) {
  return Do([=] { std::memset(memory, 0, bytes); });
}

Failure HostBackend::Copy(void* to, const void* from, size_t bytes) {
  return Do([=] { std::memcpy(to, from, bytes); });
}

Failure HostBackend::Launch(size_t kernel, const void* bodies, const Grid* grids, size_t count) {
  Kernels::Visit(kernel, bodies, [&](const auto* typed) {
    for (size_t i = 0; i < count; ++i) {
      Do([this, kernel, body = typed[i], grid = grids[i]] { Run(kernel, &body, grid); });
    }
  });
  return nullptr;
}

void HostBackend::Run(size_t kernel, const void* body, Grid grid) {
  constexpr size_t kLanesPerTask = 16384;
  const size_t share = std::max<size_t>(kLanesPerTask / grid.lanes, 1);
  pool_.ParallelFor((grid.items + share - 1) / share, [&](size_t task) {
    const FlushDenormals flush;
    const size_t end = std::min<size_t>(grid.items, (task + 1) * share);
    Kernels::Visit(kernel, body, [&](const auto* typed) {
      for (size_t item = task * share; item < end; ++item) RunLanes(*typed, item, grid.lanes);
    });
  });
}

Failure HostBackend::SortPairs(void* scratch, size_t& scratch_bytes, const uint32_t* keys,
                               const uint32_t* values, uint32_t count, int bits,
                               uint32_t* sorted_keys, uint32_t* sorted_values) {
  scratch_bytes = 1;
  if (scratch == nullptr) return nullptr;
  return Do([=] { RadixSort(keys, values, count, bits, sorted_keys, sorted_values); });
}

Failure HostBackend::InclusiveSum(void* scratch, size_t& scratch_bytes, const uint32_t* values,
                                  uint32_t count, uint32_t* sums) {
  scratch_bytes = 1;
  if (scratch == nullptr) return nullptr;
  return Do([=] { std::inclusive_scan(values, values + count, sums); });
}

Failure HostBackend::Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                              float* product) {
  return Do([=] {
    const FlushDenormals flush;
    parashard::Multiply(a, b, rows, columns, depth, product);
  });
}

Failure HostBackend::RecordEvent(Event*& event) {
  if (captured_) return "an event cannot be captured";
  event = new PastEvent;
  return nullptr;
}

Failure HostBackend::BeginCapture() {
  captured_.emplace();
  return nullptr;
}

Failure HostBackend::EndCapture(Graph*& graph) {
  graph = new HostGraph(*std::exchange(captured_, std::nullopt));
  return nullptr;
}

}  // namespace parashard
