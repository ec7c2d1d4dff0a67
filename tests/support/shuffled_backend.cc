#include "tests/support/shuffled_backend.h"

#include <cstring>
#include <utility>
#include <vector>

#include "gpu/kernels/all.h"

namespace parashard {
namespace {

// Inlines the body, or the linker could take another file's copy, which has no checks.
template <typename Body>
[[gnu::flatten]] void Call(const Body& body, uint32_t item, uint32_t lane) {
  body(item, lane);
}

}  // namespace

Failure ShuffledBackend::Allocate(size_t bytes, void*& memory) {
  const Failure failure = HostBackend::Allocate(bytes, memory);
  if (failure == nullptr) std::memset(memory, 0xFF, bytes);
  return failure;
}

Failure ShuffledBackend::Launch(size_t kernel, const void* body, Grid grid) {
  std::vector<size_t> calls(size_t{grid.items} * grid.lanes);
  for (size_t call = 0; call < calls.size(); ++call) {
    calls[call] = call;
    std::swap(calls[call], calls[random_.Below(call + 1)]);
  }
  Kernels::Visit(kernel, body, [&](const auto& typed) {
    for (const size_t call : calls) Call(typed, call / grid.lanes, call % grid.lanes);
  });
  return nullptr;
}

}  // namespace parashard
