#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "communicator/transport/network.h"
#include "python/binding/support/interpreter.h"

namespace parashard::python {

// Takes ownership of a filled view. Any thread may release it, without the GIL.
std::shared_ptr<Py_buffer> OwnView(std::unique_ptr<Py_buffer> view);

// A zero-copy view of a C-contiguous object that has the buffer protocol. It keeps the object
// alive. `shape`, if given, is set to the object's.
Buffer Borrow(nb::handle object, std::vector<int64_t>* shape = nullptr);

// Views the objects as frames. With `may_change`, mutable objects are copied instead.
Frames ToFrames(const nb::list& objects, bool may_change);

// Wraps the frames, with no copy, as objects that have a writable buffer.
nb::list ToList(const Frames& frames);

// Where a handler runs.
enum class Handling {
  // On a thread of its own. Other calls could change its result at any moment, so a copy of that
  // would be no safer than the thing itself.
  kConcurrent,
  // On the thread of a blocking call, which gets what the handler raises. Its result is copied, as
  // the next request may change it.
  kSerial,
};

// Calls `handler(*context, frames)` from a thread without the GIL, and returns the frames that it
// returns.
absl::StatusOr<Frames> CallHandler(nb::handle handler, const std::vector<int64_t>& context,
                                   Frames frames, Handling handling);

void DefineFrame(nb::module_& module);

}  // namespace parashard::python
