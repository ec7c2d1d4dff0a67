#include "communicator/rpc/service_client.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/concurrency/spinner.h"
#include "common/flat.h"
#include "communicator/rpc/client_groups.h"
#include "communicator/rpc/replies.h"
#include "coordinator/coordinator_client.h"
#include "proto/rpc_generated.h"

namespace parashard {
namespace {

constexpr proto::Service kService = proto::Service::Requests;
using Answer = Future<absl::StatusOr<Message>>;

template <typename Operation>
Message MessageOf(Operation operation, Frames arrays = {}) {
  proto::ServiceMessageT message;
  message.operation.Set(std::move(operation));
  return {Pack(message), std::move(arrays)};
}

std::unique_ptr<Channel> ChannelTo(const Runtime& runtime, const IpConfig& config, size_t id,
                                   bool has_started = false) {
  return std::make_unique<Channel>(runtime, absl::StrCat("server ", id), config.servers[id],
                                   ChannelOptions{.is_ordered = true, .has_started = has_started});
}

absl::Status Closed() { return Refused("this client has been closed"); }

absl::Status Stop(const std::vector<Channel*>& channels, const Interrupt& interrupt) {
  std::vector<Answer> answers;
  answers.reserve(channels.size());
  for (Channel* channel : channels)
    answers.push_back(channel->Start(kService, MessageOf(proto::StopServingT{})));
  absl::Status outcome;
  for (const Answer& answer : answers) {
    outcome.Update(answer.Wait(interrupt).status());
    if (!answer.is_ready()) break;
  }
  return outcome;
}

}  // namespace

ServiceClient::ServiceClient(const Runtime& runtime, const IpConfig& config)
    : runtime_(runtime.Encrypted()), config_(config) {
  for (size_t id = 0; id < config.servers.size(); ++id) {
    servers_.emplace_back().channel = ChannelTo(runtime_, config, id);
  }
}

absl::StatusOr<std::unique_ptr<ServiceClient>> ServiceClient::Connect(const Runtime& runtime,
                                                                      const IpConfig& config,
                                                                      int64_t group_id,
                                                                      const Interrupt& interrupt) {
  if (config.servers.empty()) return Invalid("there are no servers to connect to");
  std::unique_ptr<ServiceClient> client(new ServiceClient(runtime, config));
  PS_RETURN_IF_ERROR(client->Join(group_id, interrupt));
  return client;
}

absl::Status ServiceClient::Join(int64_t group_id, const Interrupt& interrupt) {
  const auto server_count = static_cast<uint32_t>(servers_.size());
  Channel& first = *servers_[0].channel;
  proto::JoinT join{
      .server_count = server_count, .noun = ClientGroups::kNoun, .group_id = group_id};
  const auto admitted = CoordinatorClient(first).Call(join).Wait(interrupt);
  PS_RETURN_IF_ERROR(first.Named(admitted.status()));
  PS_ASSIGN_OR_RETURN(join, Unpack<proto::JoinT>(admitted->header, "server 0's reply"));
  join.server_count = server_count;
  id_ = join.rank;
  group_size_ = join.size;
  std::vector<Answer> answers;
  answers.reserve(servers_.size());
  for (join.server_id = 1; join.server_id < servers_.size(); ++join.server_id) {
    answers.push_back(CoordinatorClient(*servers_[join.server_id].channel).Call(join));
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    PS_RETURN_IF_ERROR(servers_[i + 1].channel->Named(answers[i].Wait(interrupt).status()));
  }
  return absl::OkStatus();
}

ServiceClient::~ServiceClient() {
  if (has_left_) return;
  std::vector<Answer> answers;
  answers.reserve(servers_.size());
  // Only server 0 has heard of a client that it has not admitted.
  for (size_t id = 0; id < (group_size_ > 0 ? servers_.size() : 1); ++id) {
    answers.push_back(CoordinatorClient(*servers_[id].channel)
                          .Call(proto::LeaveT{}, {}, runtime_.timeouts.goodbye()));
  }
  for (const Answer& answer : answers) answer.Wait().IgnoreError();
}

void ServiceClient::Abort() {
  {
    const std::lock_guard lock(mutex_);
    is_aborted_ = true;
  }
  arrived_.notify_all();
  // The channels stay open, so that the destructor can still leave the group.
  for (Server& server : servers_) {
    server.window.Close(Closed());
    server.channel->CancelAll(Closed());
  }
}

absl::StatusOr<uint32_t> ServiceClient::PickServer(int64_t machine_id) {
  PS_RETURN_IF_ERROR(config_.CheckMachine(machine_id));
  const uint32_t first = machine_id * config_.servers_per_machine;
  return first + (id_ + servers_[first].picks++) % config_.servers_per_machine;
}

absl::StatusOr<uint64_t> ServiceClient::Start(Outgoing request, const CallOptions& options,
                                              std::function<void(Reply)> on_reply) {
  PS_RETURN_IF_ERROR(config_.CheckServer(request.server_id));
  const auto id = static_cast<uint32_t>(request.server_id);
  Channel& channel = *servers_[id].channel;
  return CallInWindow(
      servers_[id].window, runtime_.clock, channel, kService,
      MessageOf(proto::CallServiceT{.service = request.service}, std::move(request.arguments)),
      options, /*depth=*/0,
      [id, service = request.service, is_one_way = request.is_one_way, &channel,
       on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
        on_reply({id, service, ResultOf(std::move(reply), channel), is_one_way});
      });
}

absl::Status ServiceClient::Send(Outgoing request, const Interrupt& interrupt) {
  const auto end = [this](Reply* reply) {
    const std::lock_guard lock(mutex_);
    --sends_in_flight_;
    const bool is_wanted =
        reply != nullptr && (!reply->is_one_way || !reply->result.ok() || !reply->result->empty());
    if (is_wanted) inbox_.push_back(std::move(*reply));
    arrived_.notify_all();
  };
  {
    const std::lock_guard lock(mutex_);
    ++sends_in_flight_;
  }
  const auto started =
      Start(std::move(request), {.interrupt = interrupt}, [end](Reply reply) { end(&reply); });
  if (!started.ok()) end(nullptr);
  return started.status();
}

absl::StatusOr<std::optional<ServiceClient::Reply>> ServiceClient::Receive(
    const CallOptions& options) {
  const Seconds start = runtime_.clock.Now();
  const auto is_late = [&] {
    return options.timeout && runtime_.clock.Now() - start >= *options.timeout;
  };
  // Only a wait that has an interrupt looks at the clock.
  const Interrupt interrupt = options.interrupt ? options.interrupt : absl::OkStatus;
  const auto has_ended = [&] { return !inbox_.empty() || is_aborted_ || is_late(); };
  SpinUntil([&] {
    const std::lock_guard lock(mutex_);
    return has_ended();
  });
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(arrived_, lock, has_ended, interrupt));
  if (is_aborted_) return Closed();
  if (inbox_.empty()) return std::nullopt;
  const absl::Cleanup pop = [&] { inbox_.pop_front(); };
  return absl::StatusOr<std::optional<Reply>>(std::in_place, std::move(inbox_.front()));
}

std::optional<ServiceClient::Reply> ServiceClient::TakeOneWayReply() {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(inbox_, &Reply::is_one_way);
  if (found == inbox_.end()) return std::nullopt;
  const absl::Cleanup erase = [&] { inbox_.erase(found); };
  return *found;
}

bool ServiceClient::expects_reply() const {
  const std::lock_guard lock(mutex_);
  return sends_in_flight_ > 0 || !inbox_.empty();
}

absl::StatusOr<std::vector<ServiceClient::Reply>> ServiceClient::Call(
    std::vector<Outgoing> requests, const CallOptions& options) {
  for (const Outgoing& request : requests) {
    PS_RETURN_IF_ERROR(config_.CheckServer(request.server_id));
  }
  std::vector<Future<absl::StatusOr<Reply>>> futures(requests.size());
  std::vector<std::pair<Channel*, uint64_t>> calls;
  const absl::Cleanup give_up_the_rest = [&] {
    for (const auto& [channel, call] : calls) channel->Cancel(call, absl::CancelledError());
  };
  const Seconds start = runtime_.clock.Now();
  for (size_t i = 0; i < requests.size(); ++i) {
    CallOptions own = options;
    // Time spent waiting for the window counts too.
    if (own.timeout) *own.timeout -= runtime_.clock.Now() - start;
    Channel* channel = servers_[requests[i].server_id].channel.get();
    const auto finish = [future = futures[i]](Reply reply) { future.Set(std::move(reply)); };
    PS_ASSIGN_OR_RETURN(const uint64_t call, Start(std::move(requests[i]), own, finish));
    calls.emplace_back(channel, call);
  }
  SpinUntil([&] { return futures.empty() || futures.back().is_ready(); });
  std::vector<Reply> replies;
  for (const auto& future : futures) {
    PS_ASSIGN_OR_RETURN(replies.emplace_back(), future.Wait(options.interrupt));
  }
  return replies;
}

absl::Status ServiceClient::Flush(const Interrupt& interrupt) {
  for (Server& server : servers_) PS_RETURN_IF_ERROR(server.window.AwaitEmpty(interrupt).status());
  return absl::OkStatus();
}

absl::Status ServiceClient::Barrier(const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Flush(interrupt));
  return CoordinatorClient(*servers_[0].channel).Call(proto::ArriveT{}).Wait(interrupt).status();
}

absl::Status ServiceClient::StopServers(const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Flush(interrupt));
  has_left_ = true;
  std::vector<Channel*> channels;
  channels.reserve(servers_.size());
  for (Server& server : servers_) channels.push_back(server.channel.get());
  return Stop(channels, interrupt);
}

absl::Status StopServers(const Runtime& runtime, const IpConfig& config,
                         const Interrupt& interrupt) {
  const Runtime encrypted = runtime.Encrypted();
  std::vector<std::unique_ptr<Channel>> owned;
  std::vector<Channel*> channels;
  channels.reserve(config.servers.size());
  for (size_t id = 0; id < config.servers.size(); ++id) {
    channels.push_back(
        owned.emplace_back(ChannelTo(encrypted, config, id, /*has_started=*/true)).get());
  }
  return Stop(channels, interrupt);
}

}  // namespace parashard
