#include "coordinator/placement/placement_service.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "coordinator/placement/balance.h"

namespace parashard {
namespace {

constexpr char kMapKey[] = "map";
// A cluster that has no set size is created once no server has joined for this long.
constexpr Seconds kSettlingTime{1};
// A watcher that is further behind gets the whole map.
constexpr size_t kPastMaps = 16;

std::set<uint64_t> EligibleMembers(const ClusterMap& map) {
  std::set<uint64_t> eligible;
  for (const auto& [id, member] : map.members) {
    if (!member.is_down && !member.is_draining) eligible.insert(id);
  }
  return eligible;
}

}  // namespace

PlacementService::PlacementService(const Runtime& runtime, std::shared_ptr<CoordinatorStore> store,
                                   std::unique_ptr<Executor> executor)
    : runtime_(runtime),
      store_(std::move(store)),
      time_(runtime.clock, runtime.timeouts.failover / 10),
      executor_(std::move(executor)) {}

void PlacementService::Handle(Request request) {
  executor_->Post([this, request = std::move(request)] {
    // Callers ask again, so a request that comes too early is dropped.
    if (!map_) return;
    if (const absl::Status status = Dispatch(request); !status.ok())
      request.responder.Reply(status);
  });
}

void PlacementService::Tick() {
  if (is_tick_queued_.exchange(true)) return;
  executor_->Post([this] {
    is_tick_queued_ = false;
    time_.Tick();
    const bool is_due = time_.now() >= next_review_;
    if (!is_due && !(store_status_.ok() && has_news_)) return;
    next_review_ = time_.now() + runtime_.timeouts.failover / 20;
    has_news_ = false;
    Review();
  });
}

absl::Status PlacementService::Restore() {
  if (map_) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(encoded_map_, store_->Read(kMapKey));
  if (encoded_map_.size() == 0) {
    map_ = {.cluster = UniqueId()};
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(map_, ClusterMap::Decode(encoded_map_));
  for (const Member& member : map_->members | std::views::values) AddContact(member);
  return absl::OkStatus();
}

absl::Status PlacementService::Dispatch(const Request& request) {
  PS_ASSIGN_OR_RETURN(const auto header, Unpack<proto::PlacementRequestT>(request.message.header,
                                                                          "a placement request"));
  if (const auto* watch = header.operation.AsWatchMap()) {
    has_news_ = has_news_ || (watch->creates_cluster && !is_cluster_wanted_);
    is_cluster_wanted_ |= watch->creates_cluster;
    if (map_->version > watch->known_version) {
      request.responder.Reply(Message{EncodeFor(*watch)});
    } else {
      watchers_.insert_or_assign(request.client, Watcher{*watch, time_.now(), request.responder});
    }
    return absl::OkStatus();
  }
  if (const auto* report = header.operation.AsReportMember()) {
    PS_RETURN_IF_ERROR(Hear(*report));
  } else if (const auto* drain = header.operation.AsDrainMember()) {
    PS_RETURN_IF_ERROR(Drain({drain->host, drain->port}, drain->gives_up));
  } else {
    return Invalid("a placement request is malformed: it has no operation");
  }
  request.responder.Reply(Message{});
  return absl::OkStatus();
}

// The servers that an earlier run of a job has left in the map do not count.
bool PlacementService::IsStranger(const Member& server) const {
  if (server.job == 0) return false;
  bool has_others = false;
  for (const auto& contact : contacts_ | std::views::values) {
    const uint64_t list = contact->member.server_list;
    if (contact->member.job == server.job &&
        (list == server.server_list || list == 0 || server.server_list == 0)) {
      return false;
    }
    const bool is_live = contact->report.sequence != 0 && !IsDead(*contact);
    has_others |= is_live || (contact->member.job == 0 &&
                              map_->members.contains(contact->member.incarnation.member));
  }
  return has_others;
}

absl::Status PlacementService::CheckFits(const proto::ReportMemberT& report) const {
  if (report.member == nullptr || report.member->incarnation.member() == 0 ||
      report.replica_count == 0) {
    return Invalid("a server's report is malformed");
  }
  if (report.cluster != 0 && report.cluster != map_->cluster) {
    return Refused(
        "this server's folder belongs to another cluster, or the coordinator has lost its map. "
        "Start the server with the coordinator that it had, or with an empty folder.");
  }
  const bool is_known = map_->members.contains(report.member->incarnation.member());
  if (report.list_size != 0 && !is_known && map_->is_created()) {
    return Refused(
        "this server's folder has tables, but the cluster was created without them. Give the "
        "server an empty folder, or start all servers that have such tables as a new cluster.");
  }
  if (!is_known && IsStranger(DecodeMember(*report.member))) {
    return Refused(
        "this server ends with its job, but the coordinator's cluster has other servers, and would "
        "lose the rows that it gave this one. To use that cluster, start the job with no servers. "
        "For servers of its own, unset PARASHARD_COORDINATOR.");
  }
  if (report.list_size > ClusterMap::kMaxRanges) {
    return Refused("the folders of more than ", ClusterMap::kMaxRanges,
                   " servers cannot become a cluster. Load a checkpoint into a new one.");
  }
  for (const auto& [id, other] : contacts_) {
    if (id == report.member->incarnation.member() || other->report.sequence == 0 ||
        IsDead(*other)) {
      continue;
    }
    // The cluster could keep only one of the two folders' tables.
    const proto::ReportMemberT& theirs = other->report;
    if (report.list_size != 0 && theirs.list_size != 0 &&
        (theirs.list_size != report.list_size || theirs.list_index == report.list_index)) {
      return Refused("this server's folder has the tables of server ", report.list_index, " of ",
                     report.list_size, ", and ", other->member.endpoint.ToString(),
                     " has those of server ", theirs.list_index, " of ", theirs.list_size,
                     ". Only the folders of one list of servers can become a cluster.");
    }
    if (theirs.replica_count == report.replica_count) continue;
    return Refused("this server asks for ", Counted(report.replica_count, "replica"), ", but ",
                   other->member.endpoint.ToString(), " runs with ", theirs.replica_count,
                   ". Give all servers the same --replicas or server.replicas.");
  }
  return absl::OkStatus();
}

absl::Status PlacementService::Hear(const proto::ReportMemberT& report) {
  PS_RETURN_IF_ERROR(CheckFits(report));
  const Member member = DecodeMember(*report.member);
  const auto known = contacts_.find(member.incarnation.member);
  Contact* contact = known != contacts_.end() ? known->second.get() : nullptr;
  if (contact == nullptr || member.incarnation.run > contact->member.incarnation.run) {
    if (contact != nullptr && contact->member.endpoint != member.endpoint && !IsDead(*contact))
      return HoldRival(*contact, member);
    // A new leader's probe cannot tell that a server was replaced before it connected.
    for (const auto& other : contacts_ | std::views::values) {
      if (other->report.sequence == 0 && other->member.endpoint == member.endpoint)
        other->is_replaced = true;
    }
    contact = &AddContact(member);
  } else if (contact->member.incarnation != member.incarnation ||
             contact->member.endpoint != member.endpoint) {
    return Refused("the server at ", contact->member.endpoint.ToString(),
                   " has had this folder since, so this one is a copy. Give it an empty folder.");
  }
  if (report.sequence <= contact->report.sequence) return absl::OkStatus();
  const auto same = [](const auto& one, const auto& other) { return *one == *other; };
  if (contact->report.sequence == 0 || IsDead(*contact) ||
      !std::ranges::equal(report.partitions, contact->report.partitions, same)) {
    has_news_ = true;
  }
  if (contact->report.sequence == 0) contact->first_heard = time_.now();
  contact->report = report;
  contact->last_heard = time_.now();
  return absl::OkStatus();
}

// The folder has either moved from a server that is about to be found dead, or been copied from one
// that runs. The rival reports again, so it is ignored until that is known.
absl::Status PlacementService::HoldRival(Contact& holder, const Member& rival) {
  if (std::exchange(holder.rival, rival) != rival) holder.rival_since = time_.now();
  if (holder.last_heard - holder.rival_since < runtime_.timeouts.lease) return absl::OkStatus();
  return Refused("this server's folder is a copy of that of ", holder.member.endpoint.ToString(),
                 ", which is running. To add a server, give it an empty folder.");
}

PlacementService::Contact& PlacementService::AddContact(const Member& member) {
  Contact& contact = *(contacts_[member.incarnation.member] = std::make_unique<Contact>(member));
  contact.first_heard = contact.last_heard = time_.now();
  const auto set = [this](std::atomic<bool>& flag) {
    return [this, &flag] {
      if (!flag.exchange(true)) has_news_ = true;
    };
  };
  contact.probe =
      std::make_unique<Channel>(runtime_, "server", member.endpoint,
                                ChannelOptions{.on_restart = set(contact.is_replaced),
                                               .on_unreachable = set(contact.is_unreachable),
                                               .on_loss = OnLoss::kKeepTrying});
  contact.probe->Connect();
  return contact;
}

bool PlacementService::IsDead(const Contact& contact) const {
  return contact.is_unreachable || contact.is_replaced ||
         time_.now() - contact.last_heard >= runtime_.timeouts.failover;
}

absl::Status PlacementService::Drain(const Endpoint& endpoint, bool gives_up) {
  ClusterMap next = *map_;
  const Member* member = next.FindAt(endpoint);
  if (member == nullptr) {
    return absl::NotFoundError(absl::StrCat("the cluster has no server ", endpoint.ToString()));
  }
  if (gives_up) {
    // A server with an empty folder may have taken the address since.
    for (Member& lost : next.members | std::views::values)
      lost.is_given_up |= lost.is_down && lost.endpoint == endpoint;
  } else {
    next.members.at(member->incarnation.member).is_draining = true;
    const size_t left = EligibleMembers(next).size();
    if (!member->is_down && next.is_created() && left < next.replica_count) {
      return Refused("draining ", endpoint.ToString(), " would leave ", Counted(left, "server"),
                     " for ", Counted(next.replica_count, "replica"), ". Add a server first.");
    }
  }
  ++next.version;
  Balance(next);
  has_news_ = true;
  return Publish(std::move(next));
}

void PlacementService::Review() {
  absl::Status status = Restore();
  if (status.ok()) {
    ClusterMap next = *map_;
    ++next.version;
    const std::map<uint64_t, MemberNews> news = ReviewMembers(next);
    if (!next.is_created()) {
      CreateIfReady(next);
    } else if (EligibleMembers(next) != EligibleMembers(*map_) ||
               next.replica_count != map_->replica_count) {
      Balance(next);
    }
    Reconfigure(next, news, FindGone(next));
    std::erase_if(next.members, [&](const auto& entry) {
      return entry.second.is_down && !next.Uses(entry.first);
    });
    status = Publish(std::move(next));
  }
  if (!status.ok() && status != store_status_) {
    runtime_.log(absl::StrCat(
        "the coordinator cannot change the map, so failovers and moves wait: ", status.message()));
  }
  store_status_ = status;

  // A server that is cut off may come back, so it keeps its probe for a while.
  const Seconds long_ago = time_.now() - runtime_.timeouts.peer - runtime_.timeouts.failover;
  std::erase_if(watchers_, [&](const auto& entry) { return entry.second.since < long_ago; });
  std::erase_if(contacts_, [&](const auto& entry) {
    return entry.second->last_heard < long_ago && !map_->members.contains(entry.first);
  });
}

std::map<uint64_t, MemberNews> PlacementService::ReviewMembers(ClusterMap& next) {
  const Seconds now = time_.now();
  const Timeouts& timeouts = runtime_.timeouts;
  std::map<uint64_t, MemberNews> news;
  for (auto& [id, contact] : contacts_) {
    // The probe was wrong if the server goes on reporting for longer than a message can linger.
    if ((contact->is_unreachable || contact->is_replaced) && contact->report.sequence != 0 &&
        contact->probe->silence() < timeouts.lease && now - contact->last_heard < timeouts.lease &&
        now - contact->doubted_since > timeouts.failover) {
      contact->is_unreachable = contact->is_replaced = false;
    }
    if (!contact->is_unreachable && !contact->is_replaced) contact->doubted_since = now;

    Member& member = next.members.try_emplace(id, contact->member).first->second;
    if (member.incarnation != contact->member.incarnation) member = contact->member;
    member.is_down = IsDead(*contact) || (member.is_down && contact->report.sequence == 0);
    if (member.is_down || contact->report.sequence == 0) continue;
    member.is_given_up = false;
    next.replica_count = contact->report.replica_count;
    MemberNews& own = news[id];
    own.is_responsive = now - contact->last_heard < timeouts.failover / 2;
    own.is_new = now - contact->first_heard < timeouts.rejoin;
    for (const auto& partition : contact->report.partitions) {
      own.partitions[partition->partition] = *partition;
      if (partition->learner != proto::LearnerProgress::Failed ||
          partition->partition >= next.partitions.size()) {
        continue;
      }
      const Placement& placement = next.partitions[partition->partition];
      if (placement.version == partition->version && contacts_.contains(placement.learner.member))
        contacts_.at(placement.learner.member)->rests_until = now + timeouts.failover;
    }
  }
  for (auto& [id, own] : news) own.is_resting = now < contacts_.at(id)->rests_until;
  return news;
}

// A server with no log that is only frozen or cut off may come back, for as long as clients wait.
std::set<uint64_t> PlacementService::FindGone(const ClusterMap& next) const {
  std::set<uint64_t> gone;
  for (const auto& [id, member] : next.members) {
    if (!member.is_down) continue;
    const bool is_replaced = !next.FindAt(member.endpoint)->is_down;
    const bool is_overdue = time_.now() - contacts_.at(id)->last_heard >=
                            runtime_.timeouts.peer + 2 * runtime_.timeouts.failover;
    if (member.is_given_up || (!member.has_log && (is_replaced || is_overdue))) gone.insert(id);
  }
  return gone;
}

void PlacementService::CreateIfReady(ClusterMap& next) const {
  std::vector<uint64_t> founders;
  std::map<uint32_t, uint64_t> listed;  // Those that bring tables, by their place in their list.
  size_t needed = next.replica_count;
  size_t list_size = 0;
  bool has_set_size = false;
  bool has_settled = true;
  for (const uint64_t id : EligibleMembers(next)) {
    const Contact& contact = *contacts_.at(id);
    if (contact.report.sequence == 0) return;
    founders.push_back(id);
    needed = std::max<size_t>(needed, contact.report.first_servers);
    has_set_size |= contact.report.first_servers != 0;
    has_settled &= time_.now() - contact.first_heard >= kSettlingTime;
    list_size = std::max<size_t>(list_size, contact.report.list_size);
    if (contact.report.list_size != 0) listed[contact.report.list_index] = id;
  }
  if (founders.size() < needed || listed.size() < list_size) return;
  if (!has_set_size && !(is_cluster_wanted_ && has_settled)) return;
  std::ranges::sort(founders, {}, [&](uint64_t id) {
    const Endpoint& endpoint = next.members.at(id).endpoint;
    return std::pair(endpoint.port, endpoint.host);
  });
  if (list_size > 0) {
    const auto in_order = std::views::values(listed);
    founders.assign(in_order.begin(), in_order.end());
  }
  CreatePartitions(next, founders, /*has_tables=*/list_size > 0);
}

absl::Status PlacementService::Publish(ClusterMap next) {
  const uint64_t version = std::exchange(next.version, map_->version);
  // A write that has failed may have taken effect, so it is written over in any case.
  if (next == *map_ && store_status_.ok()) return absl::OkStatus();
  next.version = version;
  const Buffer encoded = next.Encode();
  PS_RETURN_IF_ERROR(store_->Write(kMapKey, encoded));
  LogChanges(next);
  for (PastMap& past : past_maps_ | std::views::values) past.changes_since = {};
  past_maps_[map_->version].map = *map_;
  if (past_maps_.size() > kPastMaps) past_maps_.erase(past_maps_.begin());
  map_ = std::move(next);
  encoded_map_ = encoded;
  for (const auto& [client, watcher] : std::exchange(watchers_, {})) {
    watcher.responder.Reply(Message{EncodeFor(watcher.watch)});
  }
  return absl::OkStatus();
}

Buffer PlacementService::EncodeFor(const proto::WatchMapT& watch) {
  const auto known = past_maps_.find(watch.known_version);
  if (known == past_maps_.end() || watch.known_cluster != map_->cluster) return encoded_map_;
  PastMap& past = known->second;
  if (past.changes_since.size() == 0) past.changes_since = map_->Encode(&past.map);
  return past.changes_since;
}

void PlacementService::LogChanges(const ClusterMap& next) const {
  if (!map_->is_created()) return;
  const auto is_up = [](const ClusterMap& map, const Member& member) {
    const auto found = map.members.find(member.incarnation.member);
    return found != map.members.end() && !found->second.is_down &&
           found->second.incarnation == member.incarnation;
  };
  for (const Member& member : map_->members | std::views::values) {
    if (!member.is_down && !is_up(next, member) && map_->Uses(member.incarnation.member)) {
      runtime_.log(absl::StrCat("the cluster has lost the server ", member.endpoint.ToString()));
    }
  }
  for (const Member& member : next.members | std::views::values) {
    if (!member.is_down && !is_up(*map_, member)) {
      runtime_.log(
          absl::StrCat("the server ", member.endpoint.ToString(), " has joined the cluster"));
    }
  }
  if (const size_t lost = std::ranges::count(next.partitions, next.version, &Placement::reset_in)) {
    runtime_.log(absl::StrCat("every replica of ", Counted(lost, "partition"),
                              " is gone for good, so they begin again with no tables"));
  } else if (map_->CountUnderReplicated() > 0 && next.CountUnderReplicated() == 0) {
    runtime_.log("every partition has all its replicas again");
  }
}

}  // namespace parashard
