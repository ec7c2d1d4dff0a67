#pragma once

// Python objects that the core holds and calls, from any thread.

#include <memory>
#include <string>
#include <utility>

#include "python/binding/support/frames.h"

namespace parashard::python {

// A reference that may be copied and dropped without the GIL.
class Held {
 public:
  // Needs the GIL.
  explicit Held(nb::object object) {
    // A view releases its object when it ends, and this one has nothing else.
    auto view = std::make_unique<Py_buffer>();
    view->obj = object.release().ptr();
    view_ = OwnView(std::move(view));
  }

  nb::handle get() const { return view_->obj; }

  // Needs the GIL.
  template <typename... Arguments>
  nb::object Call(const char* method, Arguments&&... arguments) const {
    return CallOrPark(get().attr(method), nb::make_tuple(std::forward<Arguments>(arguments)...));
  }

 private:
  std::shared_ptr<Py_buffer> view_;
};

// Runs `body`, which returns a StatusOr or a Status, with the GIL. The thread must not hold that.
// An exception becomes an error with its message, which the Python side has made fit for users.
template <typename Body>
auto InPython(Body body) -> decltype(body()) {
  const WithGil held;
  ReleaseNow();
  try {
    return body();
  } catch (const nb::python_error& error) {
    const auto message =
        nb::bytes(nb::str(error.value()).attr("encode")("utf-8", "backslashreplace"));
    const std::string_view text(message.c_str(), message.size());
    return error.matches(PyExc_FileNotFoundError) ? absl::NotFoundError(text) : Invalid(text);
  }
}

}  // namespace parashard::python
