#include "communicator/transport/security/network_settings.h"

#include "common/text.h"
#include "communicator/transport/security/secret.h"

namespace parashard {
namespace {

// Whether the variable is set to `other` instead of `usual`, its default.
absl::StatusOr<bool> ReadSwitch(const Variables& variables, const std::string& name,
                                std::string_view usual, std::string_view other) {
  const std::string text = variables(name);
  if (text.empty() || text == usual || text == other) return text == other;
  return Invalid(name, " must be ", usual, " or ", other, ", not ", Quoted(text));
}

}  // namespace

absl::StatusOr<NetworkSettings> NetworkSettings::FromVariables(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const bool trusted,
                      ReadSwitch(variables, "PARASHARD_SECURITY", "encrypted", "trusted"));
  PS_ASSIGN_OR_RETURN(const bool tcp, ReadSwitch(variables, "PARASHARD_TRANSPORT", "auto", "tcp"));
  PS_ASSIGN_OR_RETURN(std::string secret, LoadSecret(variables));
  return NetworkSettings{std::move(secret), trusted ? Security::kTrusted : Security::kEncrypted,
                         !tcp};
}

}  // namespace parashard
