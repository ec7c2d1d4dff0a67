#include "tools/launch/layout.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_split.h"
#include "common/os/environment.h"
#include "communicator/cluster/own_host.h"
#include "communicator/cluster/role.h"
#include "tools/launch/engine_settings.h"

namespace parashard {
namespace {

using Endpoints = std::vector<Endpoint>;

absl::StatusOr<Endpoint> ReservePort(const std::string& host, std::vector<ReservedPort>& reserved) {
  PS_ASSIGN_OR_RETURN(reserved.emplace_back(), ReservedPort::Take(host));
  return Endpoint{host, reserved.back().port};
}

absl::StatusOr<Endpoints> OwnEndpoints(const ProcessSet& set, const std::string& given_host,
                                       const std::string& host,
                                       std::vector<ReservedPort>& reserved) {
  Endpoints own(set.count);
  for (Endpoint& endpoint : own) {
    PS_ASSIGN_OR_RETURN(endpoint, ReservePort(host, reserved));
  }
  for (const Endpoint& endpoint : set.listed) {
    const bool is_here = given_host.empty() ? ReservedPort::Take(endpoint.host).ok()
                                            : ShareAnAddress(endpoint.host, given_host);
    if (is_here) own.push_back(endpoint);
  }
  return own;
}

// The whole job's servers or trainers, in rank order.
Endpoints All(const ProcessSet& set, const std::vector<Node>& nodes, Endpoints Node::* kind) {
  if (!set.listed.empty()) return set.listed;
  Endpoints all;
  for (const Node& node : nodes) all.insert(all.end(), (node.*kind).begin(), (node.*kind).end());
  return all;
}

ProcessSpec SpecOf(const Role& role, const LaunchSettings& settings, size_t local_rank,
                   size_t local_size, size_t global_size) {
  ProcessSpec spec{settings.has_roles ? role.name() : absl::StrCat("rank ", role.rank),
                   role.is_server, role.rank};
  if (settings.has_roles) spec.environment = role.ToVariables();
  spec.environment.insert({{"PADDLE_NNODES", absl::StrCat(settings.node_count)},
                           {"PADDLE_GLOBAL_RANK", absl::StrCat(role.rank)},
                           {"PADDLE_GLOBAL_SIZE", absl::StrCat(global_size)},
                           {"PADDLE_LOCAL_RANK", absl::StrCat(local_rank)},
                           {"PADDLE_LOCAL_SIZE", absl::StrCat(local_size)},
                           {"PADDLE_RANK_IN_NODE", absl::StrCat(local_rank)},
                           {"PADDLE_TRAINERS_NUM", absl::StrCat(role.trainer_count)}});
  return spec;
}

// Empty if trainer 0 is on a node that has had no rendezvous with this one.
std::string RpcMaster(const std::vector<Node>& nodes, const Endpoint& first_trainer) {
  for (const Node& node : nodes) {
    if (!node.trainers.empty() && node.trainers[0] == first_trainer) {
      return node.rpc_workers[0].ToString();
    }
  }
  return "";
}

// What the launchers before one on its host have started.
struct Neighbours {
  size_t processes = 0;
  size_t trainers = 0;
};

Neighbours CountNeighbours(const LaunchSettings& settings, const std::vector<Node>& nodes,
                           uint32_t own) {
  const auto size = [](const Node& node) { return node.servers.size() + node.trainers.size(); };
  if (!settings.are_tasks) {
    // Those of other jobs are taken to be like this one.
    return {settings.local_rank * size(nodes[own]),
            settings.local_rank * nodes[own].trainers.size()};
  }
  const auto host = [&](const Node& node) {
    return size(node) == 0 ? "" : (node.servers.empty() ? node.trainers : node.servers)[0].host;
  };
  Neighbours before;
  for (uint32_t other = 0; other < own; ++other) {
    if (host(nodes[other]) != host(nodes[own])) continue;
    before.processes += size(nodes[other]);
    before.trainers += nodes[other].trainers.size();
  }
  return before;
}

absl::Status HandOutMetricsPorts(const Endpoint& first, size_t skipped,
                                 std::vector<ProcessSpec>& specs) {
  size_t port = first.port + skipped;
  if (port + specs.size() - 1 > std::numeric_limits<uint16_t>::max()) {
    return Invalid(kMetricsVariable, " is ", first.ToString(),
                   ", which leaves no port for each of ", skipped + specs.size(),
                   " processes on this host");
  }
  for (ProcessSpec& spec : specs) {
    spec.environment[kMetricsVariable] =
        Endpoint{first.host, static_cast<uint16_t>(port++)}.ToString();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Node> Node::Reserve(const LaunchSettings& settings,
                                   std::vector<ReservedPort>& reserved) {
  std::string host = settings.host.empty() ? "127.0.0.1" : settings.host;
  if (settings.host.empty() && settings.node_count > 1) {
    PS_ASSIGN_OR_RETURN(host, OwnHostFacing(settings.master->host));
  }
  Node node;
  PS_ASSIGN_OR_RETURN(node.servers, OwnEndpoints(settings.servers, settings.host, host, reserved));
  PS_ASSIGN_OR_RETURN(node.trainers,
                      OwnEndpoints(settings.trainers, settings.host, host, reserved));
  for (const Endpoint& trainer : node.trainers) {
    PS_ASSIGN_OR_RETURN(node.rpc_workers.emplace_back(), ReservePort(trainer.host, reserved));
  }
  const auto is_split = [](const ProcessSet& set, const Endpoints& own) {
    return own.size() < set.listed.size();
  };
  const bool is_part =
      is_split(settings.servers, node.servers) || is_split(settings.trainers, node.trainers);
  if (is_part && node.servers.empty() && node.trainers.empty()) {
    return Invalid("none of the listed servers and trainers is on ",
                   settings.host.empty() ? "this machine" : settings.host + " (--host or POD_IP)");
  }
  if (settings.node_count == 1 && is_split(settings.trainers, node.trainers) &&
      settings.servers.count > 0) {
    return Invalid(
        "trainers on other nodes cannot know this node's servers. List those too with "
        "--servers, or give --master and --nnodes.");
  }
  return node;
}

std::string Node::Encode() const {
  return absl::StrCat(JoinEndpoints(servers), ";", JoinEndpoints(trainers), ";",
                      JoinEndpoints(rpc_workers));
}

absl::StatusOr<Node> Node::Decode(std::string_view text) {
  constexpr char kSource[] = "another node's addresses";
  std::vector<std::string_view> lists = absl::StrSplit(text, ';');
  lists.resize(3);
  Node node;
  PS_ASSIGN_OR_RETURN(node.servers, ParseEndpoints(kSource, lists[0]));
  PS_ASSIGN_OR_RETURN(node.trainers, ParseEndpoints(kSource, lists[1]));
  PS_ASSIGN_OR_RETURN(node.rpc_workers, ParseEndpoints(kSource, lists[2]));
  if (node.rpc_workers.size() != node.trainers.size()) return Invalid(kSource, " are incomplete");
  return node;
}

absl::StatusOr<std::vector<ProcessSpec>> LayOut(const LaunchSettings& settings,
                                                const std::vector<Node>& nodes, uint32_t own) {
  const Endpoints trainers = All(settings.trainers, nodes, &Node::trainers);
  Role role{.trainer_count = static_cast<uint32_t>(trainers.size()),
            .servers = All(settings.servers, nodes, &Node::servers)};
  const bool needs_servers = settings.has_roles && NamedCoordinator(ProcessVariable).empty();
  if (trainers.empty() || (needs_servers && role.servers.empty())) {
    return Invalid("the job has no ", trainers.empty() ? "trainer" : "server", " on any node");
  }
  const Node& node = nodes[own];
  const Neighbours before = CountNeighbours(settings, nodes, own);
  std::vector<ProcessSpec> specs;
  role.is_server = true;
  for (size_t i = 0; i < node.servers.size(); ++i) {
    role.rank = std::ranges::find(role.servers, node.servers[i]) - role.servers.begin();
    specs.push_back(SpecOf(role, settings, i, node.servers.size(), role.servers.size()));
  }
  role.is_server = false;
  for (size_t i = 0; i < node.trainers.size(); ++i) {
    const Endpoint& endpoint = node.trainers[i];
    role.rank = std::ranges::find(trainers, endpoint) - trainers.begin();
    ProcessSpec& spec =
        specs.emplace_back(SpecOf(role, settings, i, node.trainers.size(), trainers.size()));
    spec.environment.insert({{"PADDLE_TRAINER_ID", absl::StrCat(role.rank)},
                             {"PADDLE_CURRENT_ENDPOINT", endpoint.ToString()},
                             {"POD_IP", endpoint.host},
                             {"PADDLE_PORT", absl::StrCat(endpoint.port)},
                             {"PADDLE_WORKER_ENDPOINT", node.rpc_workers[i].ToString()},
                             {"PADDLE_MASTER_ENDPOINT", RpcMaster(nodes, trainers[0])}});
    if (!settings.devices.empty()) {
      spec.environment["FLAGS_selected_gpus"] =
          absl::StrCat(settings.devices[(before.trainers + i) % settings.devices.size()]);
    }
  }
  for (ProcessSpec& spec : specs) {
    spec.environment.insert({{"PADDLE_TRAINER_ENDPOINTS", JoinEndpoints(trainers)},
                             {"PADDLE_MASTER", trainers[0].ToString()}});
  }
  if (settings.metrics) {
    PS_RETURN_IF_ERROR(HandOutMetricsPorts(*settings.metrics, before.processes, specs));
  }
  return specs;
}

}  // namespace parashard
