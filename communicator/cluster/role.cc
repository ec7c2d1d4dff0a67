#include "communicator/cluster/role.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "communicator/cluster/engine.h"
#include "table/index/shards.h"

namespace parashard {
namespace {

constexpr char kServerList[] = "PADDLE_PSERVERS_IP_PORT_LIST";
constexpr char kListen[] = "PARASHARD_LISTEN";

absl::StatusOr<std::vector<Endpoint>> ReadServers(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::string list,
                      Required(variables, kServerList, "the servers, as HOST:PORT,HOST:PORT"));
  PS_ASSIGN_OR_RETURN(std::vector<Endpoint> servers, ParseEndpoints(kServerList, list));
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

absl::StatusOr<std::optional<Endpoint>> ReadListen(const Variables& variables,
                                                   const Endpoint& listed) {
  const std::string given = variables(kListen);
  if (given.empty()) return std::nullopt;
  absl::StatusOr<Endpoint> listen = Endpoint::Parse(given, listed.port);
  if (listen.ok() && listen->port != 0) return *std::move(listen);
  return Invalid(kListen, " must be HOST or HOST:PORT, with a port from 1 to 65535, not ",
                 Quoted(given));
}

std::string MemberName(bool is_server, uint32_t rank) {
  return absl::StrCat(is_server ? "server " : "trainer ", rank);
}

std::string TrainerNames(const std::vector<uint32_t>& ranks) { return Listed("trainer", ranks); }

std::string NamedCoordinator(const Variables& variables) {
  return std::string(absl::StripAsciiWhitespace(variables(kCoordinatorVariable)));
}

absl::StatusOr<Endpoint> OwnEndpoint(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::string host, Required(variables, "POD_IP", "this server's host"));
  PS_ASSIGN_OR_RETURN(const uint32_t port,
                      RequiredNumber(variables, "PADDLE_PORT", "this server's port", 0, 65535));
  if (Endpoint::HasPort(host))
    return Invalid("POD_IP must be a host with no port, not ", Quoted(host));
  return At("POD_IP", Endpoint::Parse(host, port));
}

absl::StatusOr<std::optional<Role>> Role::FromVariables(const Variables& variables) {
  const std::string kind = variables("TRAINING_ROLE");
  if (!kind.empty() && kind != "TRAINER" && kind != "PSERVER") {
    return Invalid("TRAINING_ROLE must be TRAINER or PSERVER, not ", Quoted(kind));
  }
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  const std::string coordinator = NamedCoordinator(variables);
  const bool has_list = !variables(kServerList).empty();
  if (kind.empty() && (!engine || (!has_list && coordinator.empty()))) return std::nullopt;
  // An engine's job id would not do, as the servers are not among its tasks.
  Role role{.is_server = kind == "PSERVER",
            .job_id = variables("PADDLE_JOB_ID"),
            .coordinator = coordinator};
  if (has_list || coordinator.empty()) {
    PS_ASSIGN_OR_RETURN(role.servers, ReadServers(variables));
  } else if (role.is_server) {
    PS_ASSIGN_OR_RETURN(role.servers.emplace_back(), OwnEndpoint(variables));
    role.is_listed = false;
  }
  if (engine) {
    PS_RETURN_IF_ERROR(engine->CheckTrainerCount(variables));
    role.rank = engine->rank;
    role.trainer_count = engine->size;
    return role;
  }
  PS_ASSIGN_OR_RETURN(
      role.trainer_count,
      RequiredNumber(variables, "PADDLE_TRAINERS_NUM", "the number of trainers", 1, kMaxTrainers));
  PS_ASSIGN_OR_RETURN(
      role.rank, role.is_server ? FindOwnIndex(variables, role.servers)
                                : RequiredNumber(variables, "PADDLE_TRAINER_ID",
                                                 "this trainer's rank", 0, role.trainer_count - 1));
  if (role.is_server) {
    PS_ASSIGN_OR_RETURN(role.listen, ReadListen(variables, role.servers[role.rank]));
  }
  return role;
}

std::string Role::first_host() const {
  if (!servers.empty()) return servers[0].host;
  const std::string_view members = absl::StripPrefix(coordinator, "etcd://");
  return Endpoint::Parse(members.substr(0, members.find_first_of(",/"))).value_or(Endpoint()).host;
}

std::map<std::string, std::string> Role::ToVariables() const {
  std::map<std::string, std::string> variables = {
      {"TRAINING_ROLE", is_server ? "PSERVER" : "TRAINER"},
      {kServerList, JoinEndpoints(servers)},
      {"PADDLE_PSERVER_NUMS", absl::StrCat(servers.size())},
      {"PADDLE_TRAINERS_NUM", absl::StrCat(trainer_count)},
      {"PADDLE_JOB_ID", job_id}};
  if (is_server) {
    variables["POD_IP"] = servers[rank].host;
    variables["PADDLE_PORT"] = absl::StrCat(servers[rank].port);
    if (listen) variables[kListen] = listen->ToString();
  } else {
    variables["PADDLE_TRAINER_ID"] = absl::StrCat(rank);
  }
  return variables;
}

}  // namespace parashard
