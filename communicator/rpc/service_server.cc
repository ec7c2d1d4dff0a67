#include "communicator/rpc/service_server.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "communicator/rpc/replies.h"
#include "proto/rpc_generated.h"

namespace parashard {
namespace {

absl::Status ServerShutDown() { return absl::UnavailableError("it has been shut down"); }

}  // namespace

absl::StatusOr<std::unique_ptr<ServiceServer>> ServiceServer::Bind(
    const Runtime& runtime, const IpConfig& config, const ServiceSettings& settings) {
  PS_RETURN_IF_ERROR(config.CheckServer(settings.server_id));
  if (settings.client_count < 1) return Invalid("a group must have 1 client or more, not 0");
  Runtime encrypted = runtime.Encrypted();
  PS_ASSIGN_OR_RETURN(auto listener, Listener::Bind(encrypted, config.servers[settings.server_id]));
  return std::unique_ptr<ServiceServer>(
      new ServiceServer(std::move(encrypted), std::move(listener), config, settings));
}

ServiceServer::ServiceServer(Runtime runtime, std::unique_ptr<Listener> listener,
                             const IpConfig& config, const ServiceSettings& settings)
    : runtime_(std::move(runtime)),
      listener_(std::move(listener)),
      policy_(runtime_, listener_->liveness(), settings, config.servers.size(),
              [this](ClientGroups::Summary summary) { OnGroupsChanged(std::move(summary)); }) {
  listener_->Start(
      {{proto::Service::Requests, this}, {proto::Service::Coordinator, &coordinator_}});
}

void ServiceServer::OnGroupsChanged(ClientGroups::Summary summary) {
  // A client that connects from now on is one of the next server at this address.
  if (summary.is_ending) listener_->SetClosing();
  const std::lock_guard lock(mutex_);
  groups_ = std::move(summary);
  changed_.notify_one();
}

void ServiceServer::Handle(Request request) {
  const auto header = Unpack<proto::ServiceMessageT>(request.message.header, "a request");
  const Responder& responder = request.responder;
  if (!header.ok()) return responder.Reply(header.status());
  std::unique_lock lock(mutex_);
  if (header->operation.AsStopServing() != nullptr) {
    stopped_by_.insert(request.client);
    listener_->SetClosing();
    coordinator_.Close(ServerShutDown(), request.client);
    responder.Reply(Message());
  } else if (is_stopped()) {
    responder.Reply(ServerShutDown());
  } else if (const proto::CallServiceT* call = header->operation.AsCallService()) {
    const auto found = groups_.clients.find(request.client);
    if (found == groups_.clients.end()) {
      return responder.Reply(absl::UnavailableError(
          "it counts this client as gone, as it left or was silent for PARASHARD_PEER_TIMEOUT"));
    }
    const auto& [group_id, rank] = found->second;
    last_calls_.insert_or_assign(request.client, responder);
    queue_.push_back(
        {call->service, {group_id, rank, std::move(request.message.arrays)}, responder});
  } else {
    responder.Reply(Invalid("a request has no operation"));
  }
  lock.unlock();
  changed_.notify_one();
}

void ServiceServer::Tick() {
  const std::lock_guard lock(mutex_);
  // A call that is settled while in the queue has timed out.
  std::erase_if(queue_, [](const QueuedCall& call) { return call.responder.is_caller_done(); });
  std::erase_if(last_calls_, [&](const auto& last) {
    return last.second.is_caller_done() || !is_client(last.first);
  });
  if (is_stopped()) changed_.notify_one();
}

bool ServiceServer::is_client(uint64_t client) const {
  return groups_.clients.contains(client) && !stopped_by_.contains(client);
}

bool ServiceServer::has_clients() const {
  return std::ranges::any_of(groups_.clients,
                             [&](const auto& entry) { return is_client(entry.first); });
}

// Clients hear of it with their next heartbeat.
void ServiceServer::AnnounceShutdown(std::unique_lock<std::mutex>& lock) {
  listener_->SetFailed(ServerShutDown());
  const Interrupt late = WithDeadline(nullptr, runtime_.clock, 2 * runtime_.timeouts.heartbeat());
  Await(changed_, lock, [&] { return !has_clients(); }, late).IgnoreError();
}

absl::Status ServiceServer::Run(const Handlers& handlers, const Interrupt& interrupt) {
  while (true) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    std::unique_lock lock(mutex_);
    const auto can_proceed = [&] {
      return !queue_.empty() || (is_stopped() && last_calls_.empty()) || groups_.outcome;
    };
    PS_RETURN_IF_ERROR(Await(changed_, lock, can_proceed, interrupt));
    if (queue_.empty()) {
      if (has_clients()) AnnounceShutdown(lock);
      return groups_.outcome.value_or(absl::OkStatus());
    }
    QueuedCall call = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    call.responder.Reply(ReplyOf([&]() -> absl::StatusOr<Frames> {
      const auto handler = handlers.find(call.service);
      if (handler != handlers.end()) return handler->second(std::move(call.request));
      return absl::NotFoundError(
          absl::StrCat("service ", call.service, " is not registered there"));
    }));
  }
}

}  // namespace parashard
