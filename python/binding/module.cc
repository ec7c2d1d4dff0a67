// parashard._core. python/parashard/_core.pyi declares what it holds.

#include "python/binding/module.h"

#include <cstdio>
#include <cstdlib>

#include "python/binding/frames.h"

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
  DefineFrame(module);
  DefineRpc(module);
  DefineServices(module);
  DefineCollectives(module);
  DefineDeviceGroups(module);
  DefineSpecs(module);
  DefineJobs(module);
  DefineTables(module);
  DefineCheckpoints(module);
  DefineSteps(module);
  DefineServers(module);
  DefineDatasets(module);
  DefinePredictors(module);
  DefinePassDevices(module);
  DefinePasses(module);
}
