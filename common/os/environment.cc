#include "common/os/environment.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/text.h"

namespace parashard {

absl::StatusOr<std::string> Required(const Variables& variables, const std::string& name,
                                     std::string_view meaning) {
  std::string value = variables(name);
  absl::StripAsciiWhitespace(&value);
  if (value.empty()) return Invalid(name, " is not set. It gives ", meaning, ".");
  return value;
}

absl::StatusOr<uint32_t> RequiredNumber(const Variables& variables, const std::string& name,
                                        std::string_view meaning, uint32_t low, uint32_t high) {
  PS_ASSIGN_OR_RETURN(const std::string text, Required(variables, name, meaning));
  uint32_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= low && number <= high) return number;
  return Invalid(name, " gives ", meaning, ", and must be from ", low, " to ", high, ", not ",
                 Quoted(text));
}

}  // namespace parashard
