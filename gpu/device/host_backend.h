#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/concurrency/thread_pool.h"
#include "gpu/device/backend.h"

namespace parashard {

// Runs the kernels on the processor, at once. Their results do not depend on the threads.
class HostBackend : public Backend {
 public:
  explicit HostBackend(int threads = 1) : pool_(threads) {}

  const char* name() const override { return "the processor"; }
  Failure FreeMemory(size_t& bytes) override;
  Failure Allocate(size_t bytes, void*& memory) override;
  Failure Free(void* memory) override;
  Failure Trim() override { return nullptr; }
  Failure AllocatePinned(size_t bytes, void*& memory) override {
    return HostBackend::Allocate(bytes, memory);
  }
  Failure FreePinned(void* memory) override { return HostBackend::Free(memory); }
  Failure Clear(void* memory, size_t bytes) override;
  Failure Copy(void* to, const void* from, size_t bytes) override;
  Failure Upload(void* to, const void* from, size_t bytes) override {
    return Copy(to, from, bytes);
  }
  Failure Download(void* to, const void* from, size_t bytes) override {
    return Copy(to, from, bytes);
  }
  Failure Launch(size_t kernel, const void* bodies, const Grid* grids, size_t count) override;
  Failure SortPairs(void* scratch, size_t& scratch_bytes, const uint32_t* keys,
                    const uint32_t* values, uint32_t count, int bits, uint32_t* sorted_keys,
                    uint32_t* sorted_values) override;
  Failure InclusiveSum(void* scratch, size_t& scratch_bytes, const uint32_t* values, uint32_t count,
                       uint32_t* sums) override;
  Failure Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                   float* product) override;
  Failure RecordEvent(Event*& event) override;
  Failure BeginCapture() override;
  Failure EndCapture(Graph*& graph) override;
  Failure UseStream(uintptr_t) override { return nullptr; }
  Links* links() override { return nullptr; }

 protected:
  // Runs one body of a launch.
  virtual void Run(size_t kernel, const void* body, Grid grid);

 private:
  using Work = std::function<void()>;

  // Does it now, or adds it to the capture.
  Failure Do(Work work);

  ThreadPool pool_;
  std::optional<std::vector<Work>> captured_;
};

}  // namespace parashard
