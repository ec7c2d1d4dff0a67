#include "communicator/client/servers.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "common/concurrency/completion.h"
#include "common/flat.h"
#include "common/random.h"
#include "communicator/cluster/role.h"
#include "table/index/shards.h"

namespace parashard {

Servers::Servers(const Runtime& runtime, const std::vector<Endpoint>& endpoints,
                 size_t window_bytes, Cancellation& cancellation)
    : runtime_(runtime),
      endpoints_(endpoints),
      cancellation_(cancellation),
      epochs_(endpoints.size()) {
  for (uint32_t i = 0; i < endpoints.size(); ++i) {
    sessions_.push_back(
        std::make_unique<Session>(runtime, i, endpoints[i], window_bytes, cancellation));
  }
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
  if (sessions_.empty() || size() > kShardCount) {
    return Invalid("a client needs from 1 to ", kShardCount, " servers");
  }
  const auto opened = std::make_shared<Completion>(size());
  for (size_t i = 0; i < size(); ++i) {
    sessions_[i]->Open(size(), [this, i, opened](const absl::StatusOr<Session::OpenReply>& reply) {
      if (reply.ok()) epochs_[i] = reply->epoch;
      if (reply.ok() && reply->is_follower) ++follower_count_;
      opened->FinishPart(reply.status());
    });
  }
  connected_ = opened->Wait();
  if (connected_->ok() && follower_count_ % size() != 0) {
    connected_ = Invalid("some of the servers were started with --follow, and some were not");
  }
  is_open_ = connected_->ok();
  if (is_open_) runtime_.metrics->AdvanceHealth(Health::kReady);
  return *connected_;
}

absl::StatusOr<uint64_t> Servers::Epoch() {
  PS_RETURN_IF_ERROR(Connect());
  const std::lock_guard lock(mutex_);
  const auto other =
      std::ranges::find_if(epochs_, [&](uint64_t epoch) { return epoch != epochs_[0]; });
  if (other == epochs_.end()) return epochs_[0];
  return Refused("server 0 and server ", other - epochs_.begin(),
                 " hold tables from different loads: one was cut short, or a server has lost its "
                 "state. Load a checkpoint.");
}

absl::StatusOr<Servers::Replies> Servers::ReadAll(const proto::TableRequestT& request,
                                                  const Interrupt& interrupt) {
  return CallAll(request, /*is_change=*/false, interrupt);
}

absl::StatusOr<Servers::Replies> Servers::ChangeAll(const proto::TableRequestT& request) {
  return CallAll(request, /*is_change=*/true, nullptr);
}

absl::StatusOr<Servers::Replies> Servers::CallAll(const proto::TableRequestT& request,
                                                  bool is_change, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Connect());
  const std::vector<Future<absl::StatusOr<Message>>> answers(size());
  std::unique_lock sending =
      is_change ? std::unique_lock(order_) : std::unique_lock(order_, std::defer_lock);
  for (size_t i = 0; i < size(); ++i) {
    const auto on_reply = [answer = answers[i]](absl::StatusOr<Message> reply) {
      answer.Set(std::move(reply));
    };
    is_change ? sessions_[i]->Change(request, {}, on_reply)
              : sessions_[i]->Read(request, {}, 0, on_reply);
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
  // Cancelling has aborted the sessions' channels, so it takes new ones.
  std::deque<Channel> fresh;
  std::vector<Channel*> channels(size());
  std::vector<Message> requests;
  for (uint32_t i = 0; i < size(); ++i) {
    channels[i] = is_cancelled() ? &fresh.emplace_back(runtime_, MemberName(true, i), endpoints_[i])
                                 : &sessions_[i]->channel();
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
  for (uint64_t& epoch : epochs_) epoch = loaded.ok() ? load.epoch : UniqueId();
  return loaded;
}

}  // namespace parashard
