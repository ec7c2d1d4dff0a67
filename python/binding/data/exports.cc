// What the writers of Parquet and ONNX read. Only the command's own thread uses it, so it keeps the
// GIL.

#include "python/binding/data/exports.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/binding/module.h"
#include "python/binding/support/callbacks.h"
#include "python/binding/support/shared_types.h"
#include "serving/export/card_json.h"
#include "serving/export/export_source.h"

namespace parashard::python {
namespace {

nb::list TablesOf(const ExportSource& self) {
  nb::list tables;
  for (const TableSpec& spec : self.checkpoint().tables())
    tables.append(nb::make_tuple(spec, self.checkpoint().CountRows(tables.size())));
  return tables;
}

nb::tuple ExportedRows(const ExportSource& self, size_t table, uint32_t begin, uint32_t end) {
  const auto [keys, weights] = Unwrap(self.ReadRows(table, {begin, end}));
  return nb::make_tuple(Buffer::CopyOf<Key>(keys), Buffer::CopyOf<float>(weights));
}

nb::list ReadIds(const ExportSource& self, uint32_t begin, uint32_t end) {
  nb::list ids;
  for (const IdText& id : Unwrap(self.ReadIds({begin, end})))
    ids.append(nb::make_tuple(id.key, ToBytes(id.name_space), ToBytes(id.text)));
  return ids;
}

}  // namespace

void DefineExportSource(nb::module_& module) {
  nb::class_<ExportSource>(module, "ExportSource")
      .def_prop_ro("shard_count", [](const ExportSource&) { return kShardCount; })
      .def_prop_ro("version",
                   [](const ExportSource& self) { return self.checkpoint().manifest().version; })
      .def_prop_ro("has_ids", &ExportSource::has_ids)
      .def("card", [](const ExportSource& self) { return CardJson(self.card().value()); })
      .def("derived", [](const ExportSource& self) { return DerivedJson(self.card().value()); })
      .def("tables", TablesOf)
      .def("rows", ExportedRows)
      .def("ids", ReadIds);
}

decltype(PythonHost::write_export) ExportWriterWith(nb::object write) {
  return [write = Held(std::move(write))](const ExportSource& source, const std::string& path,
                                          const std::vector<std::string>& list_columns) {
    return InPython([&] {
      nb::list columns;
      for (const std::string& column : list_columns) columns.append(ToBytes(column));
      write.Call("__call__", nb::cast(&source, nb::rv_policy::reference), ToBytes(path), columns);
      return absl::OkStatus();
    });
  };
}

}  // namespace parashard::python
