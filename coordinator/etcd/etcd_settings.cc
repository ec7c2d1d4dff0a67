#include "coordinator/etcd/etcd_settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kScheme[] = "etcd://";
constexpr char kUrlForm[] = "etcd://HOST:PORT[,HOST:PORT...]/JOB";

bool IsJobCharacter(char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; }

absl::Status CheckBothOrNeither(const Variables& variables, const char* first, const char* second) {
  const bool has_first = !variables(first).empty();
  if (has_first != variables(second).empty()) return absl::OkStatus();
  return Invalid(has_first ? first : second, " is set, but ", has_first ? second : first,
                 " is not. Set both, or neither.");
}

}  // namespace

absl::StatusOr<EtcdSettings> EtcdSettings::Parse(std::string_view url, const Variables& variables) {
  // This comes first, as the other errors quote the URL.
  if (url.find_first_of("@?=") != std::string_view::npos) {
    return Invalid("an etcd URL takes no user, password or options. Write ", kUrlForm, ", and set ",
                   kEtcdUserVariable, " and ", kEtcdPasswordVariable, ".");
  }
  const std::string place = Quoted(url);
  if (!absl::ConsumePrefix(&url, kScheme)) return Invalid(place, " is not ", kUrlForm);
  const size_t slash = url.find('/');
  if (slash == std::string_view::npos || slash + 1 == url.size()) {
    return Invalid(place, " names no job. Write ", kUrlForm, ".");
  }
  EtcdSettings settings{.job = std::string(url.substr(slash + 1)),
                        .tls = {.ca = variables(kEtcdCaVariable),
                                .certificate = variables(kEtcdCertificateVariable),
                                .key = variables(kEtcdKeyVariable)},
                        .user = variables(kEtcdUserVariable),
                        .password = variables(kEtcdPasswordVariable)};
  PS_ASSIGN_OR_RETURN(settings.members, ParseEndpoints(place, url.substr(0, slash)));
  if (settings.members.empty()) {
    return Invalid(place, " names no member of etcd. Write ", kUrlForm, ".");
  }
  if (!std::ranges::all_of(settings.job, IsJobCharacter)) {
    return Invalid(place, ": the job's name ", Quoted(settings.job),
                   " may hold only letters, digits, '.', '-' and '_'");
  }
  PS_RETURN_IF_ERROR(CheckBothOrNeither(variables, kEtcdCertificateVariable, kEtcdKeyVariable));
  PS_RETURN_IF_ERROR(CheckBothOrNeither(variables, kEtcdUserVariable, kEtcdPasswordVariable));
  return settings;
}

std::string EtcdSettings::url() const {
  return absl::StrCat(kScheme, JoinEndpoints(members), "/", job);
}

std::string EtcdSettings::prefix() const { return absl::StrCat("/parashard/", job, "/"); }

}  // namespace parashard
