#include "communicator/transport/security/network_settings.h"

#include "absl/strings/numbers.h"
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

absl::StatusOr<std::optional<uint16_t>> ReadDataPort(const Variables& variables) {
  const std::string text = variables("PARASHARD_DATA_PORT");
  if (text == "off") return std::nullopt;
  if (text.empty() || text == "auto") return 0;
  if (uint32_t port = 0; absl::SimpleAtoi(text, &port) && port <= UINT16_MAX) return port;
  return Invalid("PARASHARD_DATA_PORT must be auto, off or a port, not ", Quoted(text));
}

}  // namespace

absl::StatusOr<NetworkSettings> NetworkSettings::FromVariables(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const bool trusted,
                      ReadSwitch(variables, "PARASHARD_SECURITY", "encrypted", "trusted"));
  PS_ASSIGN_OR_RETURN(const bool tcp, ReadSwitch(variables, "PARASHARD_TRANSPORT", "auto", "tcp"));
  PS_ASSIGN_OR_RETURN(std::string secret, LoadSecret(variables));
  PS_ASSIGN_OR_RETURN(const std::optional<uint16_t> data_port, ReadDataPort(variables));
  return NetworkSettings{.secret = std::move(secret),
                         .security = trusted ? Security::kTrusted : Security::kEncrypted,
                         .use_ipc = !tcp,
                         .data_port = data_port};
}

}  // namespace parashard
