#include "communicator/cluster/peer_settings.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/text.h"
#include "communicator/cluster/engine.h"

namespace parashard {
namespace {

constexpr char kList[] = "PADDLE_TRAINER_ENDPOINTS";
constexpr char kCurrent[] = "PADDLE_CURRENT_ENDPOINT";
constexpr char kSize[] = "PADDLE_TRAINERS_NUM";
constexpr char kRank[] = "PADDLE_TRAINER_ID";

absl::StatusOr<std::optional<Endpoint>> ReadEndpoint(const Variables& variables,
                                                     const std::string& name) {
  if (variables(name).empty()) return std::nullopt;
  PS_ASSIGN_OR_RETURN(Endpoint endpoint, At(name, Endpoint::Parse(variables(name))));
  return endpoint;
}

absl::StatusOr<uint32_t> ReadSize(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  if (engine) {
    PS_RETURN_IF_ERROR(engine->CheckTrainerCount(variables));
    return engine->size;
  }
  if (variables(kSize).empty()) {
    PS_ASSIGN_OR_RETURN(const auto list, ParseEndpoints(kList, variables(kList)));
    if (!list.empty()) return list.size();
    if (variables(kRank).empty() || variables(kRank) == "0") return 1;
  }
  return RequiredNumber(variables, kSize, "the number of processes", 1, PeerSettings::kMaxPeers);
}

absl::StatusOr<uint32_t> ReadRank(const Variables& variables, uint32_t size) {
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  if (engine && engine->size == size) return engine->rank;
  if (variables(kRank).empty()) {
    PS_ASSIGN_OR_RETURN(const auto list, ParseEndpoints(kList, variables(kList)));
    PS_ASSIGN_OR_RETURN(const auto current, ReadEndpoint(variables, kCurrent));
    const auto place = current ? std::ranges::find(list, *current) : list.end();
    if (place != list.end()) return place - list.begin();
    if (size == 1) return 0;
  }
  return RequiredNumber(variables, kRank, "this process's rank", 0, size - 1);
}

// Peers that are an engine's tasks, and are given no master, use the engine's rendezvous address.
absl::Status DefaultToEngine(const Variables& variables, Engine::RendezvousKind kind,
                             PeerSettings& settings) {
  if (settings.master || settings.size == 1) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  if (!engine || engine->size != settings.size) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(settings.master, engine->RendezvousEndpoint(kind));
  if (settings.job_id.empty()) settings.job_id = engine->job_id;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PeerSettings> PeerSettings::PlaceFrom(const Variables& variables) {
  PeerSettings place;
  PS_ASSIGN_OR_RETURN(place.size, ReadSize(variables));
  // A table server has no rank among the trainers.
  if (variables("TRAINING_ROLE") == "PSERVER") return PeerSettings{.rank = 0, .size = place.size};
  PS_ASSIGN_OR_RETURN(place.rank, ReadRank(variables, *place.size));
  return place;
}

absl::StatusOr<PeerSettings> PeerSettings::ForRpc(PeerSettings given, const Variables& variables) {
  PeerSettings settings = std::move(given);
  if (!settings.size) {
    if (settings.rank.value_or(0) > 0 && variables(kList).empty() &&
        !Engine::FromVariables(variables).value_or(std::nullopt)) {
      PS_RETURN_IF_ERROR(Required(variables, kSize, "the number of processes").status());
    }
    PS_ASSIGN_OR_RETURN(settings.size, ReadSize(variables));
  }
  if (!settings.rank && *settings.size > 0) {
    PS_ASSIGN_OR_RETURN(settings.rank, ReadRank(variables, *settings.size));
  }
  if (!settings.master) {
    PS_ASSIGN_OR_RETURN(settings.master, ReadEndpoint(variables, "PADDLE_MASTER_ENDPOINT"));
  }
  if (settings.job_id.empty()) settings.job_id = variables("PADDLE_JOB_ID");
  PS_RETURN_IF_ERROR(DefaultToEngine(variables, Engine::RendezvousKind::kRpc, settings));
  if (!settings.master && *settings.size > 1) {
    return Invalid("no master endpoint is given, and PADDLE_MASTER_ENDPOINT is not set");
  }
  if (!settings.own) {
    PS_ASSIGN_OR_RETURN(settings.own, ReadEndpoint(variables, "PADDLE_WORKER_ENDPOINT"));
  }
  return settings;
}

absl::StatusOr<PeerSettings> PeerSettings::ForCollectives(const Variables& variables) {
  if (variables("TRAINING_ROLE") == "PSERVER") {
    return Invalid("TRAINING_ROLE is PSERVER, but only trainers take part in collectives");
  }
  PS_ASSIGN_OR_RETURN(PeerSettings settings, PlaceFrom(variables));
  settings.job_id = variables("PADDLE_JOB_ID");
  PS_ASSIGN_OR_RETURN(const auto list, ParseEndpoints(kList, variables(kList)));
  PS_ASSIGN_OR_RETURN(settings.own, ReadEndpoint(variables, kCurrent));
  if (list.empty()) {
    PS_ASSIGN_OR_RETURN(settings.master, ReadEndpoint(variables, "PADDLE_MASTER"));
    PS_RETURN_IF_ERROR(DefaultToEngine(variables, Engine::RendezvousKind::kCollectives, settings));
    if (settings.master || *settings.size == 1) return settings;
    return Invalid(kSize, " is ", *settings.size, ", but neither ", kList,
                   " nor PADDLE_MASTER says where the ranks meet");
  }
  if (list.size() != *settings.size) {
    return Invalid(kSize, " is ", *settings.size, ", but ", kList, " names ",
                   Counted(list.size(), "endpoint"));
  }
  const Endpoint& listed = list[*settings.rank];
  if (settings.own.value_or(listed) != listed) {
    return Invalid(kCurrent, " is ", settings.own->ToString(), ", but ", kList, " gives rank ",
                   *settings.rank, " (", kRank, ") the address ", listed.ToString());
  }
  settings.own = listed;
  settings.master = list[0];
  return settings;
}

}  // namespace parashard
