#pragma once

#include "python/binding/support/interpreter.h"
#include "tools/cli/commands/python_host.h"

namespace parashard::python {

void DefineExportSource(nb::module_& module);

// `write` is parashard._export.write.
decltype(PythonHost::write_export) ExportWriterWith(nb::object write);

}  // namespace parashard::python
