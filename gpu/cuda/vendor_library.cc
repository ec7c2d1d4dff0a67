#include "gpu/cuda/vendor_library.h"

#include <dlfcn.h>

#include <string>

namespace parashard::cuda {

Failure LoadLibrary(const char* soname, const char* pip_folder, void*& library) {
  const std::string of_pip = std::string("$ORIGIN/../nvidia/") + pip_folder + "/lib/" + soname;
  library = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) library = dlopen(of_pip.c_str(), RTLD_NOW);
  if (library == nullptr) library = dlopen(soname, RTLD_NOW);
  if (library != nullptr) return nullptr;
  return Fail("%s. Install it, or add its folder to LD_LIBRARY_PATH.", dlerror());
}

Failure FindSymbol(void* library, const char* name, void*& symbol) {
  symbol = dlsym(library, name);
  return symbol != nullptr ? nullptr : Fail("%s. That library is too old.", dlerror());
}

}  // namespace parashard::cuda
