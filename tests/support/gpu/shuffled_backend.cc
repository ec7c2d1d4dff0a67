#include "tests/support/gpu/shuffled_backend.h"

#include <cstring>
#include <utility>
#include <vector>

#include "gpu/device/host_lanes.h"
#include "gpu/kernels/all.h"

namespace parashard {
namespace {

// Inlines the body, or the linker could take another file's copy, which has no checks.
template <typename Body>
[[gnu::flatten]] void Call(const Body& body, uint32_t item, uint32_t lane, uint32_t lanes) {
  if constexpr (kernels::Cooperative<Body>) {
    RunLanes(body, item, lanes, /*first_lane=*/lane);
  } else {
    body(item, lane);
  }
}

}  // namespace

Failure ShuffledBackend::Allocate(size_t bytes, void*& memory) {
  const Failure failure = HostBackend::Allocate(bytes, memory);
  if (failure == nullptr) std::memset(memory, 0xFF, bytes);
  return failure;
}

// The lanes of a cooperative kernel's item stay together, and any of them may be the first.
void ShuffledBackend::Run(size_t kernel, const void* body, Grid grid) {
  Kernels::Visit(kernel, body, [&]<typename Body>(const Body* typed) {
    const size_t apart = kernels::Cooperative<Body> ? 1 : grid.lanes;
    std::vector<size_t> calls(grid.items * apart);
    for (size_t call = 0; call < calls.size(); ++call) {
      calls[call] = call;
      std::swap(calls[call], calls[random_.Below(call + 1)]);
    }
    for (const size_t call : calls) {
      const uint32_t lane = apart > 1 ? call % apart : random_.Below(grid.lanes);
      Call(*typed, call / apart, lane, grid.lanes);
    }
  });
}

}  // namespace parashard
