#include "communicator/transport/timeouts.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "common/text.h"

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

}  // namespace

absl::StatusOr<Timeouts> Timeouts::FromVariables(const Variables& variables) {
  Timeouts timeouts;
  PS_RETURN_IF_ERROR(ReadSeconds(variables, "PARASHARD_PEER_TIMEOUT", timeouts.peer));
  PS_RETURN_IF_ERROR(ReadSeconds(variables, "PARASHARD_RECOVERY_TIMEOUT", timeouts.start));
  PS_RETURN_IF_ERROR(ReadSeconds(variables, "PARASHARD_GRACE_PERIOD", timeouts.grace));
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

std::string PeerTimeoutMessage(const Timeouts& timeouts) {
  return absl::StrCat("has been silent for ", FormatSeconds(timeouts.peer), " (",
                      timeouts.peer_name, "): it is dead, frozen or cut off");
}

std::string StartTimeoutMessage(const Timeouts& timeouts) {
  return absl::StrCat("did not arrive within ", FormatSeconds(timeouts.start), " (",
                      timeouts.start_name, ")");
}

std::string RecoveryTimeoutMessage(const Timeouts& timeouts) {
  return absl::StrCat("fell silent, and did not come back within ",
                      FormatSeconds(timeouts.recovery()), " (", timeouts.start_name, ")");
}

}  // namespace parashard
