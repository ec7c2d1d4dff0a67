// parashard._core. python/parashard/_core.pyi declares what it holds.

#include "python/binding/module.h"

#include "python/binding/frames.h"

NB_MODULE(_core, module) {
  using namespace parashard::python;  // NOLINT(google-build-using-namespace)
  // Threads that are parked at exit still hold objects.
  nb::set_leak_warnings(false);
  DefineFrame(module);
  DefineRpc(module);
  DefineServices(module);
  DefineCollectives(module);
}
