// parashard._core. python/parashard/_core.pyi declares what it holds.

#include "python/binding/module.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "common/os/out_of_memory.h"
#include "python/binding/support/frames.h"

namespace parashard::python {
namespace {

// On the caller's thread a lack of memory becomes a MemoryError. On any other it ends the process.
void ExplainLackOfMemory() {
  SetMemoryAdvice(
      "Lower the `memory` of local servers, use smaller batches, or stream the data with a "
      "QueueDataset.");
  static const std::terminate_handler before = std::set_terminate([] {
    ReportIfOutOfMemory();
    before();
  });
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
      PyErr_Format(PyExc_MemoryError, "out of memory. %s", MemoryAdvice());
    }
  });
}

}  // namespace
}  // namespace parashard::python

NB_MODULE(_core, module) {
  using namespace parashard::python;  // NOLINT(google-build-using-namespace)
  // Threads that are parked at exit still hold objects.
  nb::set_leak_warnings(false);
  // Nothing in Python can set the exit status from an atexit function. This runs after them all.
  module.def("fail_at_exit", [] {
    Py_AtExit([] {
      std::fflush(nullptr);
      std::_Exit(1);
    });
  });
  module.def("was_interrupted", [] { return was_interrupted; });
  ExplainLackOfMemory();
  DefineFrame(module);
  DefineRpc(module);
  DefineServices(module);
  DefineCollectives(module);
  DefineDeviceGroups(module);
  DefineSpecs(module);
  DefineJobs(module);
  DefineTables(module);
  DefineCheckpoints(module);
  DefineWholeTables(module);
  DefineSteps(module);
  DefineServers(module);
  DefineDatasets(module);
  DefinePredictors(module);
  DefineCommand(module);
  DefinePassDevices(module);
  DefinePasses(module);
}
