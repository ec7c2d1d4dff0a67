#include "communicator/transport/settings.h"

#include "absl/strings/numbers.h"
#include "common/text.h"
#include "communicator/transport/secret.h"

namespace parashard {
namespace {

absl::Status ReadSeconds(const Variables& variables, const std::string& name, Seconds& value) {
  const std::string text = variables(name);
  if (text.empty()) return absl::OkStatus();
  double seconds = 0;
  const bool valid = absl::SimpleAtod(text, &seconds) && seconds >= 0.5 && seconds <= 1e8;
  if (!valid) return Invalid(name, " must be a number of seconds, 0.5 or more, not ", Quoted(text));
  value = Seconds(seconds);
  return absl::OkStatus();
}

// Whether the variable is set to `other` instead of `usual`, its default.
absl::StatusOr<bool> ReadSwitch(const Variables& variables, const std::string& name,
                                std::string_view usual, std::string_view other) {
  const std::string text = variables(name);
  if (text.empty() || text == usual || text == other) return text == other;
  return Invalid(name, " must be ", usual, " or ", other, ", not ", Quoted(text));
}

}  // namespace

absl::StatusOr<Timeouts> Timeouts::FromVariables(const Variables& variables) {
  Timeouts timeouts;
  PS_RETURN_IF_ERROR(ReadSeconds(variables, "PARASHARD_PEER_TIMEOUT", timeouts.peer));
  PS_RETURN_IF_ERROR(ReadSeconds(variables, "PARASHARD_RECOVERY_TIMEOUT", timeouts.start));
  if (timeouts.peer / 3 < timeouts.resend) timeouts.resend = timeouts.peer / 3;
  return timeouts;
}

void Timeouts::LimitTo(Seconds limit, std::string_view name) {
  start = limit;
  start_name = name;
  if (limit >= peer) return;
  peer = limit;
  peer_name = name;
  resend = std::min(resend, peer / 3);
}

std::string SilenceComplaint(const Timeouts& timeouts) {
  return absl::StrCat("has been silent for ", FormatSeconds(timeouts.peer), " (",
                      timeouts.peer_name, "): it is dead, frozen or cut off");
}

std::string AbsenceComplaint(const Timeouts& timeouts) {
  return absl::StrCat("did not arrive within ", FormatSeconds(timeouts.start), " (",
                      timeouts.start_name, ")");
}

std::string NoReturnComplaint(const Timeouts& timeouts) {
  return absl::StrCat("fell silent, and did not come back within ",
                      FormatSeconds(timeouts.recovery()), " (", timeouts.start_name, ")");
}

absl::StatusOr<NetworkSettings> NetworkSettings::FromVariables(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const bool trusted,
                      ReadSwitch(variables, "PARASHARD_SECURITY", "encrypted", "trusted"));
  PS_ASSIGN_OR_RETURN(const bool tcp, ReadSwitch(variables, "PARASHARD_TRANSPORT", "auto", "tcp"));
  PS_ASSIGN_OR_RETURN(std::string secret, LoadSecret(variables));
  return NetworkSettings{std::move(secret), trusted ? Security::kTrusted : Security::kEncrypted,
                         !tcp};
}

}  // namespace parashard
