#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_join.h"
#include "common/clock.h"
#include "common/text.h"
#include "python/binding/support/interpreter.h"

namespace parashard::python {

void DefineRpc(nb::module_& module);
void DefineServices(nb::module_& module);
void DefineCollectives(nb::module_& module);
void DefineDeviceGroups(nb::module_& module);
void DefineSpecs(nb::module_& module);
void DefineJobs(nb::module_& module);
void DefineTables(nb::module_& module);
void DefineCheckpoints(nb::module_& module);
void DefineWholeTables(nb::module_& module);
void DefineSteps(nb::module_& module);
void DefineServers(nb::module_& module);
void DefineDatasets(nb::module_& module);
void DefineCommand(nb::module_& module);
void DefinePredictors(nb::module_& module);
void DefinePassDevices(nb::module_& module);
void DefinePasses(nb::module_& module);

// The enumerator that has `name`, of those that `names` lists in order.
template <typename Enum, typename Names>
Enum Named(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == std::end(names))
    Raise(Invalid(Quoted(name), " is none of ", absl::StrJoin(names, ", ")));
  return static_cast<Enum>(found - std::begin(names));
}

// Paths and messages cross as bytes, as they need not be UTF-8.
inline std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes ToBytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// 0 or less means no limit.
inline std::optional<Seconds> TimeLimit(double seconds) {
  return seconds > 0 ? std::optional(Seconds(seconds)) : std::nullopt;
}

}  // namespace parashard::python
