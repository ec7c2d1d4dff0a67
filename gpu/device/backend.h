#pragma once

// What a kind of device must do. The CUDA library implements this across a boundary that only
// plain values cross, so this header includes none of the libraries.

#include <cstddef>
#include <cstdint>

#include "model/gemm.h"

namespace parashard {

class Links;

// The result of a back end's call: null for success, and otherwise what went wrong. It is a plain
// value, as an absl::Status cannot cross into the CUDA library.
struct Failure {
  // NOLINTNEXTLINE(google-explicit-constructor): a call returns nullptr or a message.
  constexpr Failure(const char* message = nullptr, bool is_out_of_memory = false)
      : message(message), is_out_of_memory(is_out_of_memory) {}

  explicit operator bool() const { return message != nullptr; }
  bool operator==(std::nullptr_t) const { return message == nullptr; }

  const char* message;    // Valid until the calling thread's next failure.
  bool is_out_of_memory;  // The call has done nothing, and the back end is still usable.
};

inline constexpr Failure kOutOfMemory("it is out of memory", /*is_out_of_memory=*/true);

// A kernel's body is called once for each lane of each item, in any order.
struct Grid {
  uint32_t items;
  uint32_t lanes = 1;
};

// The most bodies of one launch. Together they fit the 32 KB of a CUDA kernel's parameters.
inline constexpr size_t kMaxBodies = 64;

// A point in a back end's work. Any thread may delete it.
class Event {
 public:
  virtual ~Event() = default;

  // Returns when the work before it is done.
  virtual Failure Wait() = 0;
};

// Work that has been captured, and can be done many times on the same memory.
class Graph {
 public:
  virtual ~Graph() = default;

  // This counts as a call of the back end.
  virtual Failure Launch() = 0;
};

// Work is done in the order of the calls, but may be done after they return. No count is 0, and
// pointers are to the device's memory or to pinned memory, unless they say otherwise. Any thread
// may call Free and FreePinned; the other calls come from one thread at a time, though not always
// the same. The caller deletes its events and graphs before the back end ends.
class Backend {
 public:
  virtual ~Backend() = default;

  // Such as "GPU 0 (NVIDIA H100)".
  virtual const char* name() const = 0;
  // The bytes that Allocate could still give.
  virtual Failure FreeMemory(size_t& bytes) = 0;

  // Aligned to 16 bytes at least.
  virtual Failure Allocate(size_t bytes, void*& memory) = 0;
  virtual Failure Free(void* memory) = 0;
  // Waits for the work so far, and lets other users of the device have what has been freed.
  virtual Failure Trim() = 0;
  // The host's memory, which the device reads and writes too.
  virtual Failure AllocatePinned(size_t bytes, void*& memory) = 0;
  virtual Failure FreePinned(void* memory) = 0;

  virtual Failure Clear(void* memory, size_t bytes) = 0;
  virtual Failure Copy(void* to, const void* from, size_t bytes) = 0;
  // These are done with the host's memory when they return.
  virtual Failure Upload(void* to, const void* from_host, size_t bytes) = 0;
  virtual Failure Download(void* to_host, const void* from, size_t bytes) = 0;

  // Runs `count` bodies at once, each on its grid. Both arrays are in the host's memory, and the
  // bodies are of the type at the index `kernel` of gpu/kernels/all.h.
  virtual Failure Launch(size_t kernel, const void* bodies, const Grid* grids, size_t count) = 0;

  // With no `scratch`, these two only set `scratch_bytes` to what they need, which is not 0.
  //
  // Sorts by the low `bits` of the keys, and keeps the order of equals.
  virtual Failure SortPairs(void* scratch, size_t& scratch_bytes, const uint32_t* keys,
                            const uint32_t* values, uint32_t count, int bits, uint32_t* sorted_keys,
                            uint32_t* sorted_values) = 0;
  virtual Failure InclusiveSum(void* scratch, size_t& scratch_bytes, const uint32_t* values,
                               uint32_t count, uint32_t* sums) = 0;
  // As in model/gemm.h.
  virtual Failure Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                           float* product) = 0;

  virtual Failure RecordEvent(Event*& event) = 0;

  // Between these two, work goes into the graph and is not done. Memory may be allocated, but
  // there is no upload, download or event. EndCapture ends the capture even if it fails.
  virtual Failure BeginCapture() = 0;
  virtual Failure EndCapture(Graph*& graph) = 0;

  // Later work goes to this CUDA stream, and follows all earlier work. At first it is the default.
  virtual Failure UseStream(uintptr_t stream) = 0;

  // Null if the device's memory is the host's, so that the host's collectives serve.
  virtual Links* links() = 0;
};

}  // namespace parashard
