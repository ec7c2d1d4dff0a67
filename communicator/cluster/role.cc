#include "communicator/cluster/role.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"
#include "table/shards.h"

namespace parashard {
namespace {

constexpr char kServerList[] = "PADDLE_PSERVERS_IP_PORT_LIST";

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

absl::StatusOr<std::vector<Endpoint>> ReadServers(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::string list,
                      Required(variables, kServerList, "the servers, as HOST:PORT,HOST:PORT"));
  std::vector<Endpoint> servers;
  for (const std::string_view text : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    PS_ASSIGN_OR_RETURN(Endpoint server, At(kServerList, Endpoint::Parse(text)));
    if (server.port == 0) return Invalid(kServerList, ": ", server.ToString(), " has port 0");
    if (std::ranges::count(servers, server) > 0) {
      return Invalid(kServerList, " names ", server.ToString(), " twice");
    }
    servers.push_back(std::move(server));
  }
  if (servers.empty() || servers.size() > kShardCount) {
    return Invalid(kServerList, " must name from 1 to ", kShardCount, " servers");
  }
  const std::string stated = variables("PADDLE_PSERVER_NUMS");
  if (size_t count = 0;
      !stated.empty() && (!absl::SimpleAtoi(stated, &count) || count != servers.size())) {
    return Invalid("PADDLE_PSERVER_NUMS is ", Quoted(stated), ", but ", kServerList, " names ",
                   Counted(servers.size(), "server"));
  }
  return servers;
}

bool ShareAnAddress(const std::string& host, const std::string& other) {
  const auto ours = Resolve(host);
  const auto theirs = Resolve(other);
  return ours.ok() && theirs.ok() && std::ranges::find_first_of(*ours, *theirs) != ours->end();
}

absl::StatusOr<uint32_t> FindOwnIndex(const Variables& variables,
                                      const std::vector<Endpoint>& servers) {
  PS_ASSIGN_OR_RETURN(const Endpoint own, OwnEndpoint(variables));
  auto found = std::ranges::find(servers, own);
  if (found == servers.end()) {
    // The list may give by name what POD_IP gives by number.
    found = std::ranges::find_if(servers, [&](const Endpoint& server) {
      return server.port == own.port && ShareAnAddress(server.host, own.host);
    });
  }
  if (found != servers.end()) return found - servers.begin();
  return Invalid("POD_IP and PADDLE_PORT give ", own.ToString(), ", which is not in ", kServerList,
                 " (", variables(kServerList), ")");
}

}  // namespace

std::string MemberName(bool is_server, uint32_t rank) {
  return absl::StrCat(is_server ? "server " : "trainer ", rank);
}

std::string TrainerNames(const std::vector<uint32_t>& ranks) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i) {
    names.push_back(MemberName(false, ranks[i]));
  }
  if (ranks.size() > kMostNamed) names.push_back(absl::StrCat(ranks.size() - kMostNamed, " more"));
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " and ", names.back());
}

absl::StatusOr<Endpoint> OwnEndpoint(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(std::string host, Required(variables, "POD_IP", "this server's host"));
  PS_ASSIGN_OR_RETURN(const uint32_t port,
                      RequiredNumber(variables, "PADDLE_PORT", "this server's port", 0, 65535));
  if (IsIpv6(host) && !host.starts_with('[')) host = absl::StrCat("[", host, "]");
  return At("POD_IP", Endpoint::Parse(absl::StrCat(host, ":", port)));
}

absl::StatusOr<std::optional<Role>> Role::FromVariables(const Variables& variables) {
  const std::string kind = variables("TRAINING_ROLE");
  if (kind.empty()) return std::nullopt;
  if (kind != "TRAINER" && kind != "PSERVER") {
    return Invalid("TRAINING_ROLE must be TRAINER or PSERVER, not ", Quoted(kind));
  }
  Role role{.is_server = kind == "PSERVER", .job_id = variables("PADDLE_JOB_ID")};
  PS_ASSIGN_OR_RETURN(role.servers, ReadServers(variables));
  PS_ASSIGN_OR_RETURN(
      role.trainer_count,
      RequiredNumber(variables, "PADDLE_TRAINERS_NUM", "the number of trainers", 1, kMaxTrainers));
  PS_ASSIGN_OR_RETURN(
      role.rank, role.is_server ? FindOwnIndex(variables, role.servers)
                                : RequiredNumber(variables, "PADDLE_TRAINER_ID",
                                                 "this trainer's rank", 0, role.trainer_count - 1));
  return role;
}

std::map<std::string, std::string> Role::ToVariables() const {
  const auto append = [](std::string* out, const Endpoint& server) { *out += server.ToString(); };
  std::map<std::string, std::string> variables = {
      {"TRAINING_ROLE", is_server ? "PSERVER" : "TRAINER"},
      {kServerList, absl::StrJoin(servers, ",", append)},
      {"PADDLE_PSERVER_NUMS", absl::StrCat(servers.size())},
      {"PADDLE_TRAINERS_NUM", absl::StrCat(trainer_count)},
      {"PADDLE_JOB_ID", job_id}};
  if (is_server) {
    variables["POD_IP"] = servers[rank].host;
    variables["PADDLE_PORT"] = absl::StrCat(servers[rank].port);
  } else {
    variables["PADDLE_TRAINER_ID"] = absl::StrCat(rank);
  }
  return variables;
}

}  // namespace parashard
