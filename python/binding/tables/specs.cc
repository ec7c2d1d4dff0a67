// Table specifications, and what else needs no server.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "common/flat.h"
#include "dataset/format/fields.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "table/rows/day.h"
#include "table/spec.h"
#include "table/spec_codec.h"

namespace parashard::python {
namespace {

Optimizer MakeOptimizer(std::string_view kind, const nb::dict& settings) {
  const auto get = [&](const char* name) {
    return settings.contains(name) ? nb::cast<double>(settings[name]) : 0;
  };
  const Optimizer optimizer{.kind = Named<OptimizerKind>(kOptimizerNames, kind),
                            .lr = get("lr"),
                            .weight_decay = get("weight_decay"),
                            .eps = get("eps"),
                            .initial_accumulator_value = get("initial_accumulator_value"),
                            .beta1 = get("beta1"),
                            .beta2 = get("beta2"),
                            .beta = get("beta"),
                            .l1 = get("l1"),
                            .l2 = get("l2"),
                            .decouples_decay = get("decouples_decay") != 0};
  Unwrap(optimizer.Validate());
  return optimizer;
}

TableSpec Checked(TableSpec spec) {
  Unwrap(spec.Validate());
  return spec;
}

// `texts` holds strings and bytes.
Buffer Hash(const nb::list& texts, std::string_view name_space) {
  const FeatureHasher hasher(name_space);
  Buffer keys = Buffer::Allocate<Key>(texts.size());
  Key* next = keys.As<Key>().data();
  for (const nb::handle text : texts) {
    Py_ssize_t size = 0;
    const char* first = nullptr;
    if (nb::isinstance<nb::bytes>(text)) {
      first = PyBytes_AsString(text.ptr());
      size = PyBytes_Size(text.ptr());
    } else if (first = PyUnicode_AsUTF8AndSize(text.ptr(), &size); first == nullptr) {
      throw nb::python_error();
    }
    *next++ = hasher(Trim({first, static_cast<size_t>(size)}));
  }
  return keys;
}

}  // namespace

void DefineSpecs(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer")
      .def("__init__",
           [](Optimizer* self, std::string_view kind, const nb::dict& settings) {
             new (self) Optimizer(MakeOptimizer(kind, settings));
           })
      .def("equals", [](const Optimizer& self, const Optimizer& other) { return self == other; });

  nb::class_<TableSpec>(module, "TableSpec")
      .def_ro("name", &TableSpec::name)
      .def_ro("dim", &TableSpec::dim)
      .def_ro("dense_size", &TableSpec::dense_size)
      .def_prop_ro("lr", [](const TableSpec& self) { return self.optimizer.lr; })
      .def_prop_ro("seed", [](const TableSpec& self) { return self.initializer.seed; })
      .def_prop_ro("rule", [](const TableSpec& self) { return self.optimizer; })
      .def_prop_ro("row_size", &TableSpec::row_size)
      .def("__getstate__",
           [](const TableSpec& self) { return ToBytes(Pack(*EncodeSpec(self)).view()); })
      .def("__setstate__",
           [](TableSpec& self, const nb::bytes& state) {
             const auto encoded =
                 Unwrap(Unpack<proto::TableSpecT>(Borrow(state), "a table's settings"));
             new (&self) TableSpec(Unwrap(DecodeSpec(&encoded)));
           })
      .def("with_name",
           [](TableSpec spec, const std::string& name) {
             spec.name = name;
             return Checked(std::move(spec));
           })
      .def("with_rule",
           [](TableSpec spec, const Optimizer& rule) {
             spec.optimizer = rule;
             return Checked(std::move(spec));
           })
      .def("with_initializer_of",
           [](TableSpec spec, const TableSpec& other) {
             spec.initializer = other.initializer;
             return spec;
           })
      .def("with_lr", [](TableSpec spec, double lr) {
        spec.optimizer.lr = lr;
        return Checked(std::move(spec));
      });
  module.def("sparse_spec", [](const std::string& name, uint32_t dim, const Optimizer& optimizer,
                               std::string_view initializer, float a, float b, uint64_t seed,
                               uint32_t count, double probability) {
    constexpr std::string_view kKinds[] = {"zeros", "uniform", "normal"};
    return Checked({.name = name,
                    .dim = dim,
                    .optimizer = optimizer,
                    .initializer = {Named<InitializerKind>(kKinds, initializer), a, b, seed},
                    .admission = {count, probability}});
  });
  module.def("dense_spec", [](const std::string& name, uint64_t size, const Optimizer& optimizer) {
    return Checked(TableSpec::Dense(name, size, optimizer));
  });

  module.def("parse_day", [](std::string_view text) { return Unwrap(ParseDay(text)); });
  module.def("hash", Hash);
}

}  // namespace parashard::python
