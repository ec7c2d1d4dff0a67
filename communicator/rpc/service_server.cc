#include "communicator/rpc/service_server.h"

#include <utility>

#include "common/flat.h"
#include "communicator/rpc/replies.h"

namespace parashard {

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
      groups_(runtime_, listener_->presence(), settings, config.servers.size()) {
  listener_->Start({{proto::Service::Requests, this}});
}

void ServiceServer::Handle(Request request) {
  const auto header = Unpack<proto::ServiceMessageT>(request.message.header, "a request");
  const Responder& responder = request.responder;
  if (!header.ok()) return responder.Reply(header.status());
  const proto::ServiceOperationUnion& operation = header->operation;
  std::unique_lock lock(mutex_);
  if (operation.AsLeaveGroup() != nullptr || operation.AsStopServing() != nullptr) {
    groups_.Leave(request.client);
    is_stopped_ |= operation.AsStopServing() != nullptr;
    // Whoever comes once this is answered is a client of the next server at this address.
    if (is_stopped_ || groups_.is_ending()) listener_->SetClosing();
    responder.Reply(Message());
  } else if (is_stopped_) {
    responder.Reply(absl::UnavailableError("it has been shut down"));
  } else if (const proto::JoinGroupT* join = operation.AsJoinGroup()) {
    groups_.Join(request.client, *join, responder);
  } else if (const proto::CallServiceT* call = operation.AsCallService()) {
    const auto client = groups_.Find(request.client);
    if (!client.ok()) return responder.Reply(client.status());
    last_calls_.insert_or_assign(request.client, responder);
    jobs_.push_back({call->service,
                     {client->group_id, client->client_id, std::move(request.message.arrays)},
                     responder});
  } else if (operation.AsMeetGroup() != nullptr) {
    groups_.Meet(request.client, responder);
  } else {
    responder.Reply(Invalid("a request has no operation"));
  }
  lock.unlock();
  changed_.notify_one();
}

void ServiceServer::Tick() {
  const std::lock_guard lock(mutex_);
  groups_.Tick();
  if (groups_.is_ending()) listener_->SetClosing();
  std::erase_if(jobs_, [](const Job& job) { return job.responder.is_settled(); });  // Timed out.
  std::erase_if(last_calls_, [&](const auto& last) {
    return last.second.is_settled() || !groups_.Find(last.first).ok();
  });
  if (is_stopped_ || groups_.outcome()) changed_.notify_one();
}

// Clients hear it with their next heartbeat.
void ServiceServer::SayShutDown(std::unique_lock<std::mutex>& lock) {
  listener_->SetFailed(absl::UnavailableError("it has been shut down"));
  const Interrupt late = WithDeadline(nullptr, runtime_.clock, 2 * runtime_.timeouts.heartbeat());
  Await(changed_, lock, [&] { return !groups_.has_clients(); }, late).IgnoreError();
}

absl::Status ServiceServer::Run(const Handlers& handlers, const Interrupt& interrupt) {
  while (true) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    std::unique_lock lock(mutex_);
    const auto has_news = [&] {
      return !jobs_.empty() || (is_stopped_ && last_calls_.empty()) || groups_.outcome();
    };
    PS_RETURN_IF_ERROR(Await(changed_, lock, has_news, interrupt));
    if (jobs_.empty()) {
      if (groups_.has_clients()) SayShutDown(lock);
      return groups_.outcome().value_or(absl::OkStatus());
    }
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job.responder.Reply(ReplyOf([&]() -> absl::StatusOr<Frames> {
      const auto handler = handlers.find(job.service);
      if (handler != handlers.end()) return handler->second(std::move(job.request));
      return absl::NotFoundError(absl::StrCat("service ", job.service, " is not registered there"));
    }));
  }
}

}  // namespace parashard
