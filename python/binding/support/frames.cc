#include "python/binding/support/frames.h"

#include <memory>
#include <utility>

namespace parashard::python {
namespace {

int GetFrameBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Buffer& frame = *nb::inst_ptr<Buffer>(self);
  return PyBuffer_FillInfo(view, self, frame.data(), static_cast<Py_ssize_t>(frame.size()),
                           /*readonly=*/0, flags);
}

}  // namespace

std::shared_ptr<Py_buffer> OwnView(std::unique_ptr<Py_buffer> view) {
  return {view.release(), [](Py_buffer* done) { ReleaseLater(std::unique_ptr<Py_buffer>(done)); }};
}

Buffer Borrow(nb::handle object, std::vector<int64_t>* shape) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(object.ptr(), view.get(), PyBUF_ND) != 0) throw nb::python_error();
  if (shape != nullptr) shape->assign(view->shape, view->shape + view->ndim);
  const std::shared_ptr<Py_buffer> owner = OwnView(std::move(view));
  return {owner, owner->buf, static_cast<size_t>(owner->len)};
}

Frames ToFrames(const nb::list& objects, bool may_change) {
  Frames frames;
  frames.reserve(objects.size());
  for (const nb::handle object : objects) {
    const Buffer view = Borrow(object);
    const bool must_copy = may_change && !nb::isinstance<nb::bytes>(object);
    frames.push_back(must_copy ? Buffer::CopyOf(view.view()) : view);
  }
  return frames;
}

nb::list ToList(const Frames& frames) {
  nb::list objects;
  for (const Buffer& frame : frames) objects.append(nb::cast(frame, nb::rv_policy::copy));
  return objects;
}

absl::StatusOr<Frames> CallHandler(nb::handle handler, const std::vector<int64_t>& context,
                                   Frames frames, Handling handling) {
  const bool is_serial = handling == Handling::kSerial;
  const WithGil held;
  ReleaseNow();
  try {
    nb::list arguments;
    for (const int64_t value : context) arguments.append(value);
    arguments.append(ToList(std::exchange(frames, {})));
    return ToFrames(nb::list(CallOrPark(handler, nb::tuple(arguments))), /*may_change=*/is_serial);
  } catch (nb::python_error& error) {
    absl::Status failure = absl::UnknownError(error.what());
    if (is_serial) error.restore();
    return failure;
  }
}

void DefineFrame(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(GetFrameBuffer)}, {}};
  const nb::class_<Buffer> frame(module, "Frame", nb::type_slots(slots));
}

}  // namespace parashard::python
