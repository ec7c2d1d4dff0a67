#include "python/binding/support/interpreter.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>

#include "absl/strings/cord.h"
#include "common/printable.h"

namespace parashard::python {
namespace {

template <typename Body>
auto OrPark(Body body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

struct OwnThreadState {
  OwnThreadState() {
    OrPark(PyGILState_Ensure);
    state = PyEval_SaveThread();
  }
  ~OwnThreadState() {
    TakeGil(state);
    OrPark([] { PyGILState_Release(PyGILState_UNLOCKED); });
  }

  PyThreadState* state;
};

struct Unreleased {
  std::unique_ptr<Py_buffer> view;
  Unreleased* next;
};

// No lock guards it, as a forked child could inherit one that is held.
std::atomic<Unreleased*> unreleased{nullptr};

}  // namespace

nb::object ToException(const absl::Status& error) {
  const std::string text = Printable(error.message(), kLinesAndTabs);
  const nb::bytes message(text.data(), text.size());
  nb::dict payloads;
  error.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    const std::string bytes(value);
    payloads[std::string(key).c_str()] = nb::bytes(bytes.data(), bytes.size());
  });
  return nb::module_::import_("parashard._errors")
      .attr("from_status")(absl::StatusCodeToString(error.code()).c_str(), message, payloads);
}

void Raise(const absl::Status& error) {
  const nb::object exception = ToException(error);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void TakeGil(PyThreadState* thread) {
  OrPark([&] { PyEval_RestoreThread(thread); });
}

nb::object CallOrPark(nb::handle function, const nb::tuple& arguments) {
  PyObject* result =
      OrPark([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

absl::Status WithoutGil::CheckSignals() const {
  TakeGil(thread_);
  const bool has_raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  if (!has_raised) ReleaseNow();
  PyEval_SaveThread();
  return has_raised ? absl::CancelledError("interrupted") : absl::OkStatus();
}

WithGil::WithGil() {
  if (PyGILState_GetThisThreadState() == nullptr) {
    thread_local const OwnThreadState own;
  }
  TakeGil(PyGILState_GetThisThreadState());
}

void ReleaseLater(std::unique_ptr<Py_buffer> view) {
  auto* entry = new Unreleased{std::move(view), unreleased.load()};
  while (!unreleased.compare_exchange_weak(entry->next, entry)) {
  }
}

void ReleaseNow() {
  for (Unreleased* next = unreleased.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Unreleased> entry(std::exchange(next, next->next));
    OrPark([&] { PyBuffer_Release(entry->view.get()); });
  }
}

}  // namespace parashard::python
