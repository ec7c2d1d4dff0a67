#include "python/binding/tables/key_plan.h"

#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "python/binding/support/frames.h"
#include "table/index/row_ops.h"

namespace parashard::python {
namespace {

// Calls `visit` with the address of each row of `array`, in order. The last axis is the rows' own.
template <typename Visit>
void ForEachRow(const Py_buffer& array, int axis, const char* start, Visit& visit) {
  if (axis == array.ndim - 1) return visit(start);
  for (Py_ssize_t i = 0; i < array.shape[axis]; ++i)
    ForEachRow(array, axis + 1, start + i * array.strides[axis], visit);
}

}  // namespace

KeyPlan::KeyPlan(std::span<const Key> ids) {
  auto order = std::make_shared<ShardOrder>(ids);
  inverse_ = std::make_shared<const std::vector<uint32_t>>(order->TakeInverse());
  order_ = std::move(order);
}

Buffer KeyPlan::SpreadRows(std::span<const float> rows, size_t dim) const {
  Buffer spread = Buffer::Allocate<float>(inverse().size() * dim);
  float* next = spread.As<float>().data();
  for (const uint32_t index : inverse()) {
    CopyRow(&rows[index * dim], dim, next);
    next += dim;
  }
  return spread;
}

std::vector<Counts> KeyPlan::SumCounts(std::span<const Counts> counts) const {
  std::vector<Counts> sums(size());
  const std::span<const uint32_t> indices = inverse();
  for (size_t i = 0; i < indices.size(); ++i)
    sums[indices[i]] += counts.empty() ? kOneShow : counts[i];
  return sums;
}

void GradientSums::Add(nb::handle gradient) {
  Py_buffer array;
  if (PyObject_GetBuffer(gradient.ptr(), &array, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  const absl::Cleanup release = [&] { PyBuffer_Release(&array); };
  const size_t ids = plan_.inverse().size();
  if (std::string_view(array.format) != "f" || array.ndim == 0 ||
      static_cast<size_t>(array.shape[array.ndim - 1]) != dim_ ||
      static_cast<size_t>(array.len) != ids * dim_ * sizeof(float)) {
    Raise(Invalid("a gradient must have ", dim_, " float32 values for each of ", ids, " ids"));
  }
  rows_->resize(plan_.size() * dim_);
  const uint32_t* index = plan_.inverse().data();
  const Py_ssize_t stride = array.strides[array.ndim - 1] / Py_ssize_t{sizeof(float)};
  auto add = [&, sums = rows_->data(), dim = dim_](const char* address) {
    const auto* row = reinterpret_cast<const float*>(address);
    float* sum = sums + *index++ * dim;
    if (stride == 1) return AddToRow(row, dim, sum);
    for (size_t column = 0; column < dim; ++column, row += stride) sum[column] += *row;
  };
  ForEachRow(array, 0, static_cast<const char*>(array.buf), add);
}

void DefineKeyPlans(nb::module_& module) {
  nb::class_<KeyPlan>(module, "KeyPlan")
      .def("__init__",
           [](KeyPlan* self, nb::handle ids) { new (self) KeyPlan(Borrow(ids).As<Key>()); })
      .def("keys", [](const KeyPlan& self) { return self.keys(); });
  nb::class_<GradientSums>(module, "GradientSums")
      .def(nb::init<KeyPlan, size_t>())
      .def("add", &GradientSums::Add)
      .def("read", [](const GradientSums& self) { return Buffer::CopyOf<float>(self.rows()); })
      .def("write", [](const GradientSums& self, nb::handle rows) {
        const Buffer given = Borrow(rows);
        self.rows().assign(given.As<float>().begin(), given.As<float>().end());
      });
}

}  // namespace parashard::python
