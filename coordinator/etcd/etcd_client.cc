#include "coordinator/etcd/etcd_client.h"

#include <random>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/json.h"
#include "common/text.h"
#include "nlohmann/json.hpp"

namespace parashard {
namespace {

using Json = nlohmann::json;

// etcd spends a tenth of a second of processor time on each password, and a job's processes all
// start at once.
constexpr double kAuthenticationPatience = 5;

// Null if it is missing. The gateway leaves out each field that is zero, false or empty.
const Json& FieldOf(const Json& object, const char* name) {
  static const Json missing;
  const auto found = object.find(name);
  return found == object.end() ? missing : *found;
}

std::string_view TextOf(const Json& object, const char* name) {
  const auto* text = FieldOf(object, name).get_ptr<const std::string*>();
  return text == nullptr ? std::string_view() : *text;
}

// The gateway writes a 64-bit integer as a string.
int64_t IntegerOf(const Json& object, const char* name) {
  if (const Json& field = FieldOf(object, name); field.is_number_integer()) return field;
  int64_t number = 0;
  return absl::SimpleAtoi(TextOf(object, name), &number) ? number : 0;
}

Json Encode(const EtcdTransaction& transaction) {
  // The names of a comparison's target and of its value, by EtcdTransaction::Field.
  constexpr std::pair<const char*, const char*> kFields[] = {
      {"CREATE", "create_revision"}, {"MOD", "mod_revision"}, {"LEASE", "lease"}};
  Json request = Json::object();
  for (const auto& [key, field, equals] : transaction.conditions) {
    const auto [target, name] = kFields[static_cast<size_t>(field)];
    request["compare"].push_back({{"key", absl::Base64Escape(key)},
                                  {"target", target},
                                  {"result", "EQUAL"},
                                  {name, absl::StrCat(equals)}});
  }
  const auto add = [&](const char* branch, const char* kind) -> Json& {
    return request[branch].emplace_back()[kind];
  };
  for (const std::string& key : transaction.reads_on_failure) {
    add("failure", "request_range")["key"] = absl::Base64Escape(key);
  }
  for (const auto& [key, value, lease] : transaction.puts) {
    add("success", "request_put") = {{"key", absl::Base64Escape(key)},
                                     {"value", absl::Base64Escape(value)},
                                     {"lease", absl::StrCat(lease)}};
  }
  for (const auto& [begin, end] : transaction.deletions) {
    add("success", "request_delete_range") = {{"key", absl::Base64Escape(begin)},
                                              {"range_end", absl::Base64Escape(end)}};
  }
  for (const std::string& key : transaction.reads_on_success) {
    add("success", "request_range")["key"] = absl::Base64Escape(key);
  }
  return request;
}

absl::StatusOr<EtcdOutcome> Decode(const Json& reply, const EtcdTransaction& transaction) {
  EtcdOutcome outcome{.succeeded = FieldOf(reply, "succeeded") == true,
                      .revision = IntegerOf(FieldOf(reply, "header"), "revision")};
  for (const Json& response : FieldOf(reply, "responses")) {
    if (!response.contains("response_range")) continue;
    std::optional<EtcdEntry>& entry = outcome.reads.emplace_back();
    for (const Json& found : FieldOf(FieldOf(response, "response_range"), "kvs")) {
      entry = {.create_revision = IntegerOf(found, "create_revision"),
               .mod_revision = IntegerOf(found, "mod_revision"),
               .lease = IntegerOf(found, "lease")};
      if (!absl::Base64Unescape(TextOf(found, "value"), &entry->value)) {
        return absl::InternalError("etcd sent a value that is not base64");
      }
    }
  }
  const auto& asked =
      outcome.succeeded ? transaction.reads_on_success : transaction.reads_on_failure;
  if (outcome.reads.size() != asked.size()) {
    return absl::InternalError("etcd's reply does not match the transaction");
  }
  return outcome;
}

// Gives etcd's own errors with their gRPC codes, which are also Abseil's. FailedPrecondition means
// that the member will not serve this client.
absl::StatusOr<Json> ParseReply(const HttpReply& reply) {
  Json json = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  // A streaming call, such as a keep-alive, wraps its result or its error.
  if (json.contains("result")) return std::move(json["result"]);
  if (json.contains("header")) return json;
  const Json& error = FieldOf(json, "error").is_object() ? json["error"] : json;
  if (const int64_t code = IntegerOf(error, error.contains("code") ? "code" : "grpc_code")) {
    return absl::Status(static_cast<absl::StatusCode>(code), TextOf(error, "message"));
  }
  if (absl::StrContains(reply.body, "CommonName")) {
    return Refused("with authentication on, its JSON gateway takes no client's certificate that ",
                   "has a common name (CN). Give ", kEtcdCertificateVariable,
                   " one without, and set ", kEtcdUserVariable, " and ", kEtcdPasswordVariable,
                   ".");
  }
  const std::string answer = absl::StrCat("HTTP ", reply.status, " ", Quoted(reply.body));
  if (reply.status >= 500 || reply.status == 429 || (reply.status == 200 && reply.body.empty())) {
    return absl::UnavailableError(answer);
  }
  return Refused("it answers ", answer,
                 ". Name the client port of etcd 3.4 or later, with --enable-grpc-gateway.");
}

// etcd tells these errors from others of their codes only by their text, as its own client does.
bool NeedsToken(const absl::Status& error) {
  return absl::IsUnauthenticated(error) ||
         absl::StrContains(error.message(), "user name is empty") ||
         absl::StrContains(error.message(), "revision of auth store is old") ||
         absl::StrContains(error.message(), "revision in header is old");
}

bool IsFull(const absl::Status& error) {
  return absl::StrContains(error.message(), "database space exceeded");
}

// Whether another member would give the same error.
bool IsOfWholeCluster(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsPermissionDenied(error) ||
         absl::IsNotFound(error) || IsFull(error);
}

}  // namespace

absl::StatusOr<std::shared_ptr<EtcdClient>> EtcdClient::Create(EtcdSettings settings) {
  PS_RETURN_IF_ERROR(MemberConnection::Create(settings.members[0], settings.tls).status());
  return std::shared_ptr<EtcdClient>(new EtcdClient(std::move(settings)));
}

// A random first member spreads a job's processes over etcd.
EtcdClient::EtcdClient(EtcdSettings settings)
    : settings_(std::move(settings)),
      preferred_member_(std::random_device()() % settings_.members.size()),
      idle_(settings_.members.size()) {}

absl::StatusOr<EtcdOutcome> EtcdClient::Commit(const EtcdTransaction& transaction,
                                               const Limits& limits) {
  PS_ASSIGN_OR_RETURN(const Json reply, Call("/v3/kv/txn", Encode(transaction), limits));
  return Decode(reply, transaction);
}

absl::StatusOr<int64_t> EtcdClient::GrantLease(int seconds_to_live, const Limits& limits) {
  PS_ASSIGN_OR_RETURN(const Json reply,
                      Call("/v3/lease/grant", {{"TTL", seconds_to_live}}, limits));
  if (const int64_t lease = IntegerOf(reply, "ID")) return lease;
  return absl::InternalError("etcd granted a lease without an id");
}

absl::Status EtcdClient::KeepAlive(int64_t lease, const Limits& limits) {
  return Call("/v3/lease/keepalive", {{"ID", absl::StrCat(lease)}}, limits).status();
}

absl::Status EtcdClient::RevokeLease(int64_t lease, const Limits& limits) {
  return Call("/v3/lease/revoke", {{"ID", absl::StrCat(lease)}}, limits).status();
}

absl::StatusOr<Json> EtcdClient::Call(const std::string& path, const Json& request,
                                      const Limits& limits) {
  const std::string text = JsonText(request);
  const size_t count = settings_.members.size();
  const size_t first = preferred_member_;
  std::vector<std::string> causes(count);
  absl::Status refusal;
  size_t refusals = 0;
  for (size_t i = 0; i < count; ++i) {
    if (limits.stop.stop_requested()) return absl::UnavailableError("the call to etcd was stopped");
    const size_t member = (first + i) % count;
    absl::StatusOr<Json> reply = CallMember(member, path, text, limits);
    if (reply.ok()) {
      preferred_member_ = member;
      has_been_served_ = true;
      return reply;
    }
    const std::string name = settings_.members[member].ToString();
    if (IsOfWholeCluster(reply.status())) return At("etcd at " + name, WithAdvice(reply.status()));
    if (absl::IsFailedPrecondition(reply.status())) {
      refusal = At("etcd at " + name, reply.status());
      ++refusals;
    }
    causes[member] = absl::StrCat(name, ": ", reply.status().message());
  }
  // One badly configured member must not end a running job while the others elect a leader.
  if (refusals == count || (refusals > 0 && !has_been_served_)) return refusal;
  return absl::UnavailableError(absl::StrCat("etcd is away (", absl::StrJoin(causes, "; "), ")"));
}

absl::StatusOr<Json> EtcdClient::CallMember(size_t member, const std::string& path,
                                            const std::string& request, const Limits& limits) {
  std::string token;
  {
    const std::lock_guard lock(mutex_);
    token = token_;
  }
  // The password goes only to a member that asks for it, which has thus shown that it is awake.
  absl::StatusOr<Json> reply = Post(member, path, request, token, limits);
  if (!NeedsToken(reply.status())) return reply;
  if (settings_.user.empty()) {
    return absl::PermissionDeniedError(absl::StrCat("it requires a user. Set ", kEtcdUserVariable,
                                                    " and ", kEtcdPasswordVariable, "."));
  }
  const absl::StatusOr<Json> granted =
      Post(member, "/v3/auth/authenticate",
           JsonText(Json{{"name", settings_.user}, {"password", settings_.password}}), "",
           {kAuthenticationPatience * limits.timeout, limits.stop});
  if (!granted.ok() && !absl::StrContains(granted.status().message(), "is not enabled")) {
    return granted.status();
  }
  token = granted.ok() ? TextOf(*granted, "token") : "";
  {
    const std::lock_guard lock(mutex_);
    token_ = token;
  }
  reply = Post(member, path, request, token, limits);
  // A change to any user or role outdates even a new token.
  if (NeedsToken(reply.status())) return absl::UnavailableError(reply.status().message());
  return reply;
}

absl::StatusOr<Json> EtcdClient::Post(size_t member, const std::string& path,
                                      const std::string& request, const std::string& token,
                                      const Limits& limits) {
  std::unique_ptr<MemberConnection> connection;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_[member].empty()) {
      connection = std::move(idle_[member].back());
      idle_[member].pop_back();
    }
  }
  if (connection == nullptr) {
    auto created = MemberConnection::Create(settings_.members[member], settings_.tls);
    // The files were good at the start, so they are probably being replaced.
    if (!created.ok()) return absl::UnavailableError(created.status().message());
    connection = *std::move(created);
  }
  PS_ASSIGN_OR_RETURN(const HttpReply reply,
                      connection->Post(path, request, token, limits.timeout, limits.stop));
  {
    const std::lock_guard lock(mutex_);
    idle_[member].push_back(std::move(connection));
  }
  return ParseReply(reply);
}

absl::Status EtcdClient::WithAdvice(const absl::Status& error) const {
  if (IsFull(error)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        error.message(), ". Start etcd with --auto-compaction-retention, as it otherwise keeps ",
        "every old value. To free the space now, run etcdctl's compact, defrag and alarm disarm."));
  }
  if (absl::StrContains(error.message(), "authentication failed")) {
    return absl::PermissionDeniedError(
        absl::StrCat("wrong user or password for ", Quoted(settings_.user), ". Check ",
                     kEtcdUserVariable, " and ", kEtcdPasswordVariable, "."));
  }
  if (absl::StrContains(error.message(), "permission denied")) {
    return absl::PermissionDeniedError(absl::StrCat(
        "permission denied. Grant the user ", Quoted(settings_.user), " of ", kEtcdUserVariable,
        " a role that may read and write the prefix ", settings_.prefix()));
  }
  return error;
}

}  // namespace parashard
