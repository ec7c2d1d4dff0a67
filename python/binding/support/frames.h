#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "communicator/transport/network.h"
#include "python/binding/support/interpreter.h"

namespace parashard::python {

// Takes over a view that has been filled. Any thread may let go of it, without the GIL.
std::shared_ptr<Py_buffer> Share(std::unique_ptr<Py_buffer> view);

// The memory of an object that has the buffer protocol and is contiguous in C's order. It keeps the
// object alive. `shape`, if given, is set to the object's.
Buffer Borrow(nb::handle object, std::vector<int64_t>* shape = nullptr);

// With `may_change`, the frames hold what the objects hold now.
Frames ToFrames(const nb::list& objects, bool may_change);

// Objects that lend out the frames' memory, writable.
nb::list ToList(const Frames& frames);

// Where a handler runs.
enum class Handling {
  // On a thread of its own. Other calls could change its result at any moment, so a copy of that
  // would be no safer than the thing itself.
  kConcurrent,
  // On the thread of a blocking call, which gets what the handler raises. Its result is copied, as
  // the next request may change it.
  kInTurn,
};

// Calls `handler(*context, frames)` from a thread without the GIL, and gives the frames that it
// returns.
absl::StatusOr<Frames> CallHandler(nb::handle handler, const std::vector<int64_t>& context,
                                   Frames frames, Handling handling);

void DefineFrame(nb::module_& module);

}  // namespace parashard::python
