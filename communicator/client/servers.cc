#include "communicator/client/servers.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "common/concurrency/completion.h"
#include "common/flat.h"
#include "common/random.h"
#include "communicator/client/router.h"
#include "communicator/cluster/role.h"
#include "table/index/shards.h"

namespace parashard {

Servers::Servers(const Runtime& runtime, ServerSource source, size_t window_bytes,
                 Cancellation& cancellation)
    : runtime_(runtime),
      source_(std::move(source)),
      window_bytes_(window_bytes),
      cancellation_(cancellation) {
  for (uint32_t i = 0; source_.coordinator == nullptr && i < source_.list.size(); ++i) {
    sessions_.push_back(
        std::make_unique<Session>(runtime, i, source_.list[i], window_bytes, cancellation));
  }
}

Servers::~Servers() {
  Close();
  router_.reset();
}

void Servers::Close() {
  if (!is_open_.exchange(false)) return;
  const auto closed = std::make_shared<Completion>(size());
  for (const auto& session : sessions_) {
    session->Close(
        [closed](const absl::StatusOr<Message>&) { closed->FinishPart(absl::OkStatus()); });
  }
  closed->Wait().IgnoreError();
}

absl::Status Servers::Connect() {
  const std::lock_guard lock(mutex_);
  if (connected_) return *connected_;
  const auto connect = [&]() -> absl::Status {
    if (source_.coordinator == nullptr) {
      if (sessions_.empty() || size() > kShardCount) {
        return Invalid("a client needs from 1 to ", kShardCount, " servers");
      }
      PS_ASSIGN_OR_RETURN(const std::string coordinator, Open());
      if (coordinator.empty()) return absl::OkStatus();
      PS_ASSIGN_OR_RETURN(source_.coordinator,
                          FindCoordinator(coordinator, ProcessVariable, runtime_.log));
    }
    if (router_ == nullptr) PS_RETURN_IF_ERROR(JoinCluster());
    return Open().status();
  };
  connected_ = connect();
  if (connected_->ok() && follower_count_ % size() != 0) {
    connected_ = Invalid("some of the servers were started with --follow, and some were not");
  }
  is_open_ = connected_->ok();
  if (is_open_) runtime_.metrics->AdvanceHealth(Health::kReady);
  return *connected_;
}

absl::StatusOr<std::string> Servers::Open() {
  std::vector<Future<absl::StatusOr<Session::OpenReply>>> replies(size());
  // One server's word is enough, as the others of a cluster may be gone.
  const Future<absl::StatusOr<std::string>> coordinator;
  const auto opened = std::make_shared<Completion>(
      size(), [coordinator](const absl::Status&) { coordinator.Set(""); });
  for (size_t i = 0; i < size(); ++i) {
    sessions_[i]->Open(size(), [opened, coordinator, own = replies[i]](const auto& reply) {
      if (reply.ok() && !reply->coordinator.empty()) coordinator.Set(reply->coordinator);
      own.Set(reply);
      opened->FinishPart(reply.status());
    });
  }
  if (std::string url = *coordinator.Wait(); !url.empty()) return url;
  PS_RETURN_IF_ERROR(opened->Wait());
  epochs_.clear();
  for (const auto& reply : replies) {
    epochs_.push_back(reply.Wait()->epoch);
    if (reply.Wait()->is_follower) ++follower_count_;
  }
  return "";
}

absl::Status Servers::JoinCluster() {
  sessions_.clear();
  router_ = std::make_unique<Router>(runtime_, source_.coordinator, cancellation_);
  const Future<absl::StatusOr<ShardMap>> connected;
  router_->Connect([connected](const absl::StatusOr<ShardMap>& ranges) { connected.Set(ranges); });
  PS_ASSIGN_OR_RETURN(const ShardMap ranges, connected.Wait());
  for (uint32_t i = 0; i < ranges.server_count; ++i) {
    sessions_.push_back(
        std::make_unique<Session>(runtime_, i, *router_, window_bytes_, cancellation_));
  }
  router_->OnFailover([this](uint32_t range) { sessions_[range]->Resume(); });
  return absl::OkStatus();
}

std::vector<Endpoint> Servers::endpoints() const {
  return is_cluster() ? router_->LiveServers() : source_.list;
}

absl::StatusOr<uint64_t> Servers::Epoch() {
  PS_RETURN_IF_ERROR(Connect());
  const std::lock_guard lock(mutex_);
  const auto other = std::ranges::find_if(
      epochs_, [&](const auto& epoch) { return !epoch || epoch != epochs_[0]; });
  if (other == epochs_.end()) return *epochs_[0];
  if (is_cluster()) {
    return Refused("the servers hold tables from different loads, as one was cut short. Load a ",
                   "checkpoint.");
  }
  return Refused("server 0 and server ", other - epochs_.begin(),
                 " hold tables from different loads: one was cut short, or a server has lost its "
                 "state. Load a checkpoint.");
}

absl::StatusOr<Servers::Replies> Servers::ReadAll(const proto::TableRequestT& request,
                                                  const Interrupt& interrupt) {
  return CallAll(request, {}, /*is_change=*/false, interrupt);
}

absl::StatusOr<Servers::Replies> Servers::ChangeAll(const proto::TableRequestT& request,
                                                    const Frames& arrays) {
  return CallAll(request, arrays, /*is_change=*/true, nullptr);
}

absl::StatusOr<Servers::Replies> Servers::CallAll(const proto::TableRequestT& request,
                                                  const Frames& arrays, bool is_change,
                                                  const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Connect());
  const std::vector<Future<absl::StatusOr<Message>>> answers(size());
  std::unique_lock sending =
      is_change ? std::unique_lock(order_) : std::unique_lock(order_, std::defer_lock);
  for (size_t i = 0; i < size(); ++i) {
    const auto on_reply = [answer = answers[i]](absl::StatusOr<Message> reply) {
      answer.Set(std::move(reply));
    };
    is_change ? sessions_[i]->Change(request, arrays, on_reply)
              : sessions_[i]->Read(request, arrays, 0, on_reply);
  }
  if (is_change) sending.unlock();
  absl::Status status;
  for (const auto& answer : answers) status.Update(answer.Wait(interrupt).status());
  PS_RETURN_IF_ERROR(status);
  Replies replies(size());
  for (size_t i = 0; i < size(); ++i) {
    const Buffer header = answers[i].Wait()->header;
    if (header.size() == 0) continue;
    PS_ASSIGN_OR_RETURN(replies[i], Unpack<proto::TableReplyT>(header, "a server's reply"));
  }
  return replies;
}

void Servers::TellAll(proto::TableRequestT request) {
  if (is_cluster()) {
    const auto told = std::make_shared<Completion>(size());
    request.sequences.resize(kMaxPartitions);
    for (request.range = 0; request.range < size(); ++request.range) {
      router_->Tell(request, [told](const auto&) { told->FinishPart(absl::OkStatus()); });
    }
    return told->Wait().IgnoreError();
  }
  // Cancelling has aborted the sessions' channels, so it takes new ones.
  std::deque<Channel> fresh;
  std::vector<Channel*> channels(size());
  std::vector<Message> requests;
  for (uint32_t i = 0; i < size(); ++i) {
    channels[i] = is_cancelled()
                      ? &fresh.emplace_back(runtime_, MemberName(true, i), source_.list[i])
                      : &sessions_[i]->channel();
    request.range = i;
    request.sequences.resize(PartitionShards::CountIn(map().ShardsOf(i)));
    requests.push_back({Pack(request)});
  }
  NotifyAll(runtime_, channels, proto::Service::Tables, requests);
}

void Servers::ExpectLoad() {
  const std::lock_guard lock(mutex_);
  is_open_ = false;
  connected_.reset();
  for (const auto& session : sessions_) session->Reset();
}

absl::Status Servers::Load(const std::string& version, uint64_t id, const std::string& owner) {
  if (!version.empty()) {
    PS_RETURN_IF_ERROR(
        ReadAll(TableRequest(proto::CheckLoadT{.version = version, .id = id})).status());
  }
  // A read waits for this client's earlier changes, which the load must not overtake.
  PS_RETURN_IF_ERROR(Connect());
  if (!are_followers()) PS_RETURN_IF_ERROR(ReadAll(TableRequest(proto::DescribeT())).status());
  const proto::LoadT load{.version = version, .id = id, .epoch = UniqueId(), .owner = owner};
  const absl::Status loaded = ChangeAll(TableRequest(load)).status();
  const std::lock_guard lock(mutex_);
  // After a failure, some may have loaded and some not.
  for (auto& epoch : epochs_) epoch = loaded.ok() ? load.epoch : UniqueId();
  return loaded;
}

}  // namespace parashard
