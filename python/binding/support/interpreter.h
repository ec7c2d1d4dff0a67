#pragma once

// Crossing between Python and the core: the GIL, signals and errors.

#include <nanobind/nanobind.h>

#include <memory>
#include <utility>

#include "common/concurrency/interrupt.h"

namespace parashard::python {

namespace nb = nanobind;

// The subclass of parashard.Error for `error`.
nb::object ToException(const absl::Status& error);
[[noreturn]] void Raise(const absl::Status& error);

inline void Unwrap(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}
template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Unwrap(result.status());
  return *std::move(result);
}

// Python ends a thread that wants the GIL during its exit by unwinding it, which would abort the
// process in a destructor. Each of these parks the thread for good instead.
void TakeGil(PyThreadState* thread);
nb::object CallOrPark(nb::handle function, const nb::tuple& arguments);

class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() { TakeGil(thread_); }
  WithoutGil(const WithoutGil&) = delete;

  // Runs Python's signal handlers. Fails if one raises, or if an exception is pending already.
  absl::Status CheckSignals() const;

 private:
  PyThreadState* const thread_;
};

// Takes the GIL, on any thread that does not hold it. A thread that Python did not start keeps its
// thread state, and so its threading.local values, until it ends.
class WithGil {
 public:
  WithGil();
  ~WithGil() { PyEval_SaveThread(); }
  WithGil(const WithGil&) = delete;
};

// Queues `view` for release by the next thread that calls ReleaseNow. Needs no GIL.
void ReleaseLater(std::unique_ptr<Py_buffer> view);
void ReleaseNow();

// Whether the last blocking call, on any thread, was ended by a signal. Needs the GIL.
inline bool was_interrupted = false;

// Runs `body(interrupt)` without the GIL, and returns its value or raises its error. The interrupt
// is Ctrl-C, or whatever else a signal handler raises.
template <typename Body>
auto Blocking(Body body) {
  auto result = [&] {
    const WithoutGil released;
    return body(Interrupt([&released] { return released.CheckSignals(); }));
  }();
  was_interrupted = PyErr_Occurred() != nullptr;
  if (was_interrupted) throw nb::python_error();
  ReleaseNow();
  return Unwrap(std::move(result));
}

}  // namespace parashard::python
