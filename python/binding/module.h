#pragma once

#include <optional>

#include "common/clock.h"
#include "python/binding/interpreter.h"

namespace parashard::python {

void DefineRpc(nb::module_& module);
void DefineServices(nb::module_& module);
void DefineCollectives(nb::module_& module);

// 0 or less means no limit.
inline std::optional<Seconds> TimeLimit(double seconds) {
  return seconds > 0 ? std::optional(Seconds(seconds)) : std::nullopt;
}

}  // namespace parashard::python
