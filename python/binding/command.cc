// The `parashard` command, for a job that needs Python.

#include <nanobind/stl/vector.h>

#include "python/binding/data/arrow_files.h"
#include "python/binding/data/exports.h"
#include "python/binding/data/torch_modules.h"
#include "python/binding/module.h"
#include "tools/cli/command_line.h"

namespace parashard::python {

void DefineCommand(nb::module_& module) {
  DefineExportSource(module);
  module.def("run_command", [](const std::vector<nb::bytes>& arguments, nb::object open_columnar,
                               nb::object write_export) {
    std::vector<std::string> words(arguments.size());
    std::ranges::transform(arguments, words.begin(), ToString);
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    const PythonHost host{OpenColumnarWith(std::move(open_columnar)), ModuleLoader,
                          ExportWriterWith(std::move(write_export))};
    const WithoutGil released;
    return RunCommand(static_cast<int>(words.size()), pointers.data(), &host);
  });
}

}  // namespace parashard::python
