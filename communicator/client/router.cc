#include "communicator/client/router.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/text.h"
#include "communicator/client/operations.h"
#include "communicator/client/split_request.h"
#include "prometheus/counter.h"

namespace parashard {
namespace {

constexpr Seconds kLongestRetryInterval{0.2};

void Run(const std::vector<std::function<void()>>& actions) {
  for (const auto& action : actions) action();
}

std::string HoldersOf(const ClusterMap& map, uint32_t partition) {
  return absl::StrJoin(map.partitions[partition].replicas, ", ",
                       [&](std::string* out, const Incarnation& replica) {
                         *out += map.members.at(replica.member).endpoint.ToString();
                       });
}

std::string DescribeOutage(const ClusterMap& map, uint32_t partition) {
  const bool is_gone = map.CountLive(map.partitions[partition]) == 0;
  return absl::StrCat(is_gone ? "every replica of " : "no replica of ", map.NameOf(partition),
                      is_gone ? " is gone (" : " answers (", HoldersOf(map, partition), ")");
}

}  // namespace

Router::Router(const Runtime& runtime, std::shared_ptr<Election> election,
               Cancellation& cancellation)
    : runtime_(runtime),
      cancellation_(cancellation),
      reroutes_(runtime.metrics->Counter(
          {"trainer_reroutes_total", "Requests that were sent again by a newer map."})),
      time_(runtime.clock, runtime.timeouts.peer / 4),
      channels_(runtime, [&cancellation](const absl::Status& why) { cancellation.Cancel(why); }) {
  coordinator_.emplace(
      runtime, std::move(election),
      PlacementClient::Events{
          .on_map = [this](std::shared_ptr<const ClusterMap> map) { OnMap(std::move(map)); },
          .on_failure = [&cancellation](const absl::Status& why) { cancellation.Cancel(why); }});
}

Router::~Router() {
  fail_on_cancel_.reset();
  timer_.reset();
  coordinator_.reset();
  FailAll(absl::CancelledError("the client has disconnected"), /*spares_tells=*/false);
}

void Router::Connect(std::function<void(absl::StatusOr<ShardMap>)> on_done) {
  on_connected_ = std::move(on_done);
  next_notice_ = runtime_.timeouts.peer / 3;
  fail_on_cancel_.emplace(cancellation_,
                          [this](const absl::Status& why) { FailAll(why, /*spares_tells=*/true); });
  timer_ = runtime_.network.StartTimer([this] { OnTick(); });
  coordinator_->Watch(/*creates_cluster=*/true);
}

void Router::OnFailover(std::function<void(uint32_t range)> on_failover) {
  const std::lock_guard lock(mutex_);
  on_failover_ = std::move(on_failover);
}

void Router::Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
                  std::optional<Seconds> deadline) {
  Start({std::move(request), std::move(message), std::move(on_reply)}, deadline);
}

void Router::Tell(proto::TableRequestT request, Channel::ReplyCallback on_reply) {
  Start({.request = std::move(request),
         .on_reply = std::move(on_reply),
         .outlasts_cancellation = true},
        runtime_.timeouts.goodbye());
}

void Router::Start(Whole whole, std::optional<Seconds> deadline) {
  const uint32_t begin = ShardMap::PartitionId(whole.request.range, whole.request.first_partition);
  whole.unanswered = whole.request.sequences.size();
  const uint32_t end = begin + whole.unanswered;
  Actions actions;
  {
    const std::lock_guard lock(mutex_);
    if (deadline) whole.expires_at = time_.now() + *deadline;
    const Piece piece{std::make_shared<Whole>(std::move(whole)), begin, end};
    if (failure_.ok() || piece.whole->outlasts_cancellation) {
      Route(piece, actions);
    } else {
      Finish(piece, failure_, actions);
    }
  }
  Run(actions);
}

void Router::Route(const Piece& piece, Actions& actions) {
  const bool is_open = piece.whole->request.operation.AsOpenSession() == nullptr;
  const auto route_of = [&](uint32_t id) {
    return std::pair(map_->partitions[id].primary().member, is_open ? sessions_[id] : 0);
  };
  for (uint32_t begin = piece.begin; begin < piece.end;) {
    Piece run = piece;
    run.begin = begin;
    run.end = begin + 1;
    while (run.end < piece.end && route_of(run.end) == route_of(begin)) ++run.end;
    const uint64_t session = route_of(begin).second;
    begin = run.end;
    Send(std::move(run), session, actions);
  }
}

void Router::Send(Piece piece, uint64_t session, Actions& actions) {
  const Member& primary = map_->members.at(map_->partitions[piece.begin].primary().member);
  piece.channel = primary.is_down ? nullptr : channels_.To(primary.endpoint);
  piece.call = 0;
  piece.map_version = map_->version;
  piece.retry_at = time_.now() + kLongestRetryInterval;
  const uint64_t serial = next_serial_++;
  pieces_.emplace(serial, piece);
  if (piece.channel == nullptr) return;
  actions.emplace_back([this, serial, session, piece = std::move(piece), map = map_] {
    const Whole& whole = *piece.whole;
    proto::TableRequestT request = whole.request;
    Message message = whole.message;
    request.session = session;
    request.cluster = map->cluster;
    if (piece.end - piece.begin < request.sequences.size()) {
      request.first_partition = piece.begin % kMaxPartitions;
      const auto first = whole.request.sequences.begin() +
                         (request.first_partition - whole.request.first_partition);
      request.sequences.assign(first, first + (piece.end - piece.begin));
      const ShardRange shards = ShardsAddressed(request, map->ranges().ShardsOf(request.range));
      message.arrays = ArraysWithin(request.operation, message.arrays, shards);
    }
    message.header = Pack(request);
    const uint64_t call = piece.channel->Call(
        proto::Service::Tables, message,
        [this, serial](absl::StatusOr<Message> reply) { OnReply(serial, std::move(reply)); });
    std::unique_lock lock(mutex_);
    const auto open = pieces_.find(serial);
    if (open != pieces_.end()) {
      open->second.call = call;
    } else {
      lock.unlock();
      piece.channel->Cancel(call, absl::CancelledError());
    }
  });
}

Router::Piece Router::Withdraw(uint64_t serial, Actions& actions) {
  Piece piece = std::move(pieces_.extract(serial).mapped());
  if (piece.channel != nullptr) {
    actions.emplace_back([channel = std::move(piece.channel), call = piece.call] {
      channel->Cancel(call, absl::CancelledError());
    });
  }
  return piece;
}

void Router::Finish(const Piece& piece, absl::StatusOr<Message> reply, Actions& actions) {
  Whole& whole = *piece.whole;
  whole.status.Update(reply.status());
  if (reply.ok()) whole.replies[piece.begin] = *std::move(reply);
  whole.unanswered -= piece.end - piece.begin;
  if (whole.unanswered > 0) return;
  actions.emplace_back([done = piece.whole] {
    if (!done->status.ok()) return done->on_reply(done->status);
    const auto replies = std::views::values(done->replies);
    done->on_reply(JoinPieces(std::vector(replies.begin(), replies.end())));
  });
}

void Router::OnReply(uint64_t serial, absl::StatusOr<Message> reply) {
  Actions actions;
  {
    const std::lock_guard lock(mutex_);
    const auto found = pieces_.find(serial);
    if (found == pieces_.end()) return;
    if (IsMisrouted(reply.status())) {
      Piece& piece = found->second;
      piece.channel = nullptr;
      piece.retry_at = time_.now() + piece.retry_interval;
      piece.retry_interval = std::min(1.5 * piece.retry_interval, kLongestRetryInterval);
      return;
    }
    const Piece piece = std::move(pieces_.extract(found).mapped());
    if (reply.ok() && piece.whole->request.operation.AsOpenSession() != nullptr) {
      const auto opened = Unpack<proto::TableReplyT>(reply->header, "a server's reply");
      if (opened.ok() && opened->sessions.size() == piece.end - piece.begin) {
        std::ranges::copy(opened->sessions, sessions_.begin() + piece.begin);
      } else {
        reply = absl::DataLossError("a server's reply is malformed");
      }
    }
    Finish(piece, reply.ok() ? std::move(reply) : piece.channel->Named(reply.status()), actions);
  }
  Run(actions);
}

void Router::OnMap(std::shared_ptr<const ClusterMap> map) {
  Actions actions;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const ClusterMap> old = map_;
  const bool was_created = old != nullptr && old->is_created();
  if (was_created && (map->cluster != old->cluster || map->partitions.size() != sessions_.size())) {
    lock.unlock();
    return cancellation_.Cancel(
        absl::DataLossError("the coordinator has lost its map, and has begun another cluster"));
  }
  for (uint32_t id = 0; was_created && id < sessions_.size(); ++id) {
    if (map->partitions[id].reset_in <= old->version || sessions_[id] == 0) continue;
    lock.unlock();
    return cancellation_.Cancel(absl::DataLossError(absl::StrCat(
        "every replica of ", map->NameOf(id), " is gone (", HoldersOf(*old, id), ")")));
  }
  map_ = std::move(map);
  if (!map_->is_created()) return;
  sessions_.resize(map_->partitions.size());
  // Backups must know that this client is alive by the time that they take over.
  actions.emplace_back([this, map = map_] { channels_.KeepAll(*map); });
  if (on_connected_) {
    actions.emplace_back([on_done = std::exchange(on_connected_, nullptr),
                          ranges = map_->ranges()] { on_done(ranges); });
  }

  std::vector<uint64_t> stale;
  for (const auto& [serial, piece] : pieces_) {
    const auto has_moved = [&](uint32_t id) {
      return map_->partitions[id].epoch > piece.map_version;
    };
    if (std::ranges::any_of(std::views::iota(piece.begin, piece.end), has_moved))
      stale.push_back(serial);
  }
  reroutes_.Increment(stale.size());
  for (const uint64_t serial : stale) {
    Piece piece = Withdraw(serial, actions);
    piece.retry_interval = Piece().retry_interval;
    Route(piece, actions);
  }
  std::set<uint32_t> ranges;
  for (uint32_t id = 0; was_created && on_failover_ && id < sessions_.size(); ++id) {
    if (map_->partitions[id].epoch > old->version) ranges.insert(id / kMaxPartitions);
  }
  for (const uint32_t range : ranges) actions.emplace_back(std::bind_front(on_failover_, range));
  lock.unlock();
  Run(actions);
}

void Router::OnTick() {
  Actions actions;
  absl::Status failure;
  {
    const std::lock_guard lock(mutex_);
    const Seconds before = time_.now();
    time_.Tick();
    if (on_connected_) failure = NotCreated();
    std::vector<uint64_t> expired;
    std::vector<uint64_t> due;
    for (auto& [serial, piece] : pieces_) {
      if (piece.whole->expires_at && time_.now() >= *piece.whole->expires_at) {
        expired.push_back(serial);
        continue;
      }
      const bool is_waiting = piece.channel == nullptr;
      if (is_waiting && time_.now() >= piece.retry_at) due.push_back(serial);
      if (!is_waiting && piece.channel->silence() < 2 * runtime_.timeouts.heartbeat()) continue;
      piece.stalled += time_.now() - before;
      failure.Update(CheckStall(piece));
    }
    for (const uint64_t serial : expired) {
      Finish(Withdraw(serial, actions), absl::DeadlineExceededError("a server did not answer"),
             actions);
    }
    for (const uint64_t serial : due) Route(Withdraw(serial, actions), actions);
  }
  Run(actions);
  cancellation_.Check(failure);
  channels_.CloseUnused();
}

absl::Status Router::CheckStall(const Piece& piece) {
  const Timeouts& timeouts = runtime_.timeouts;
  if (piece.stalled < timeouts.failover * 2) return absl::OkStatus();
  // Of a run that has one primary, the partition with the fewest replicas left tells the most.
  const uint32_t partition =
      std::ranges::min(std::views::iota(piece.begin, piece.end), {},
                       [&](uint32_t id) { return map_->CountLive(map_->partitions[id]); });
  const bool may_return = std::ranges::any_of(
      map_->partitions[partition].replicas,
      [&](const Incarnation& replica) { return map_->members.at(replica.member).has_log; });
  const bool is_over = piece.stalled >= (may_return ? timeouts.recovery() : timeouts.peer);
  if (!is_over && time_.now() < next_notice_) return absl::OkStatus();

  std::string outage = DescribeOutage(*map_, partition);
  if (const std::string absence = coordinator_->DescribeAbsence(); !absence.empty())
    absl::StrAppend(&outage, ", and ", absence);
  if (!is_over) {
    next_notice_ = time_.now() + piece.stalled;
    runtime_.log(absl::StrCat("waiting, as ", outage));
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat(
      outage, ". The client has waited for ", FormatSeconds(piece.stalled), " (",
      may_return ? timeouts.start_name : timeouts.peer_name, ").",
      map_->CountLive(map_->partitions[partition]) > 0
          ? ""
          : " If no server comes back with its folder, use `parashard drain --give-up`."));
}

absl::Status Router::NotCreated() {
  const Timeouts& timeouts = runtime_.timeouts;
  if (time_.now() < std::min(next_notice_, timeouts.start)) return absl::OkStatus();
  next_notice_ *= 2;
  std::string cause = coordinator_->DescribeAbsence();
  if (cause.empty()) {
    const size_t joined = map_ != nullptr ? map_->members.size() : 0;
    cause = absl::StrCat("only ", Counted(joined, "server"), " joined it, which is too few");
  }
  if (time_.now() < timeouts.start) {
    runtime_.log(absl::StrCat("waiting for the cluster to start: ", cause));
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("the cluster has not started within ",
                                             FormatSeconds(timeouts.start), " (",
                                             timeouts.start_name, "): ", cause));
}

void Router::FailAll(const absl::Status& reason, bool spares_tells) {
  Actions actions;
  {
    const std::lock_guard lock(mutex_);
    failure_.Update(reason);
    if (on_connected_)
      actions.emplace_back(std::bind_front(std::exchange(on_connected_, {}), reason));
    std::vector<uint64_t> failed;
    for (const auto& [serial, piece] : pieces_) {
      if (!spares_tells || !piece.whole->outlasts_cancellation) failed.push_back(serial);
    }
    for (const uint64_t serial : failed) Finish(Withdraw(serial, actions), reason, actions);
  }
  Run(actions);
}

std::vector<Endpoint> Router::LiveServers() {
  const std::lock_guard lock(mutex_);
  std::vector<Endpoint> servers;
  if (map_ == nullptr) return servers;
  for (const Member& member : map_->members | std::views::values) {
    if (!member.is_down) servers.push_back(member.endpoint);
  }
  return servers;
}

Buffer Router::Allocate(uint32_t range, size_t bytes) {
  std::unique_lock lock(mutex_);
  const Placement& first = map_->partitions[ShardMap::PartitionId(range, 0)];
  const std::shared_ptr<Channel> channel =
      channels_.To(map_->members.at(first.primary().member).endpoint);
  lock.unlock();
  return channel->Allocate(bytes);
}

void Router::AddPollers(uint32_t range, std::vector<std::shared_ptr<Poller>>& pollers) {
  const std::lock_guard lock(mutex_);
  uint64_t last = 0;
  for (uint32_t index = 0; index < kMaxPartitions; ++index) {
    const uint64_t member = map_->partitions[ShardMap::PartitionId(range, index)].primary().member;
    if (std::exchange(last, member) == member) continue;
    auto poller = channels_.To(map_->members.at(member).endpoint)->poller();
    if (poller != nullptr && std::ranges::count(pollers, poller) == 0)
      pollers.push_back(std::move(poller));
  }
}

}  // namespace parashard
