#pragma once

#include <vector>

#include "common/status.h"
#include "tests/fuzz/script.h"

// Each fuzz target defines these.
namespace parashard {

// Inputs that the product accepts.
std::vector<Script> Seeds();

// Gives the product's first error. Aborts if it breaks a promise, which no input may cause.
absl::Status Play(const Script& script);

}  // namespace parashard
