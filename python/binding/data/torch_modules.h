#pragma once

#include <string>

#include "model/trainable_model.h"

namespace parashard::python {

// Loads the class that `module` names, relative to `folder`, through
// parashard/torch/_job_module.py.
LoadModule ModuleLoader(const std::string& module, const std::string& folder);

}  // namespace parashard::python
