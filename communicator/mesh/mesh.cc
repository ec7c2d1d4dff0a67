#include "communicator/mesh/mesh.h"

#include <utility>

#include "common/text.h"
#include "communicator/cluster/own_host.h"
#include "communicator/mesh/retry.h"
#include "communicator/transport/reserved_port.h"

namespace parashard {
namespace {

absl::Status Check(const PeerSettings& settings) {
  const uint32_t size = settings.size.value_or(0);
  if (size < 1 || size > PeerSettings::kMaxPeers) {
    return Invalid("the world size must be from 1 to ", PeerSettings::kMaxPeers, ", not ", size);
  }
  if (settings.rank.value_or(size) >= size) {
    return Invalid("the rank must be from 0 to ", size - 1,
                   settings.rank ? absl::StrCat(", not ", *settings.rank) : "");
  }
  if (size > 1 && settings.master.value_or(Endpoint()).port == 0) {
    return Invalid(size, " processes need a master endpoint with a port, to find each other");
  }
  return absl::OkStatus();
}

absl::Status AwaitMastersName(const Runtime& runtime, uint32_t rank, const std::string& host,
                              const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(AwaitName(runtime, "the master", host, interrupt));
  if (rank != 0) return absl::OkStatus();
  // For a while, a name server may still give the address of the pod that this one replaces.
  return Retry(runtime, 2 * runtime.timeouts.peer, interrupt, [&] {
    return At("rank 0 must be on the master's host", ReservedPort::Take(host).status());
  });
}

}  // namespace

Mesh::~Mesh() {
  StopListening();
  Abort(absl::CancelledError("this process has left its job"));
}

absl::Status Mesh::Listen(const PeerSettings& settings, const Endpoint& master) {
  std::vector<Endpoint> endpoints;
  if (rank_ == 0) endpoints.push_back(master);
  if (settings.own) {
    // The two may spell one host differently.
    if (rank_ != 0 || settings.own->port != master.port) endpoints.push_back(*settings.own);
  } else if (rank_ != 0) {
    PS_ASSIGN_OR_RETURN(const std::string address, OwnHostFacing(master.host));
    endpoints.push_back({address, 0});
  }
  for (const Endpoint& endpoint : endpoints) {
    PS_ASSIGN_OR_RETURN(auto listener, Listener::Bind(runtime_, endpoint));
    listeners_.push_back(std::move(listener));
  }
  return absl::OkStatus();
}

absl::Status Mesh::Join(const PeerSettings& settings, const std::string& name, proto::Service id,
                        Service& service, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Check(settings));
  rank_ = *settings.rank;
  const Endpoint master = settings.master.value_or(Endpoint{"127.0.0.1", 0});
  if (absl::Status listening = Listen(settings, master); !listening.ok()) {
    if (IsNumeric(master.host)) return listening;
    listeners_.clear();
    PS_RETURN_IF_ERROR(AwaitMastersName(runtime_, rank_, master.host, interrupt));
    PS_RETURN_IF_ERROR(Listen(settings, master));
  }
  rendezvous_ = std::make_unique<Rendezvous>(runtime_, "the master, rank 0", master,
                                             proto::JoinT{.job = settings.job_id,
                                                          .size = *settings.size,
                                                          .rank = rank_,
                                                          .noun = noun_,
                                                          .name = name},
                                             rank_ == 0 ? listeners_[0].get() : nullptr);
  for (const auto& listener : listeners_) {
    std::map<proto::Service, Service*> services;
    if (listener == listeners_.back()) services[id] = &service;
    if (listener == listeners_[0] && rank_ == 0) {
      services[proto::Service::Coordinator] = rendezvous_->service();
    }
    listener->Start(std::move(services));
  }

  const auto addresses =
      rendezvous_->Join(listeners_.back()->endpoint().ToString() + " " + name, interrupt);
  if (!addresses.ok()) {
    rendezvous_->Leave("gave up before all had come");
    return addresses.status();
  }
  std::vector<Peer> peers;
  for (const Buffer& address : *addresses) {
    const std::string value(address.view());
    const size_t space = value.find(' ');
    PS_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse(value.substr(0, space)));
    // Rank 0 may have bound the wildcard address, which the others cannot connect to.
    if (peers.empty() && endpoint.port == master.port) endpoint = master;
    peers.push_back({value.substr(space + 1), static_cast<uint32_t>(peers.size()), endpoint});
  }
  peers_ = std::move(peers);
  return absl::OkStatus();
}

Channel& Mesh::To(uint32_t rank) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Channel>& channel = channels_[rank];
  if (channel != nullptr) return *channel;
  const auto on_failure = [this, rank](const absl::Status& why) {
    if (on_loss_) on_loss_(rank, why);
  };
  channel = std::make_unique<Channel>(
      runtime_, Name(rank), peers_[rank].endpoint,
      ChannelOptions{.on_failure = on_failure, .is_ordered = true, .has_started = true});
  if (!aborted_.ok()) channel->Abort(aborted_);
  return *channel;
}

void Mesh::Abort(const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  aborted_.Update(reason);
  std::vector<Channel*> open;
  open.reserve(channels_.size());
  for (const auto& [rank, channel] : channels_) open.push_back(channel.get());
  lock.unlock();
  for (Channel* channel : open) channel->Abort(reason);
}

void Mesh::BeginClosing() {
  for (const auto& listener : listeners_) listener->SetClosing();
}

void Mesh::StopListening() {
  for (const auto& listener : listeners_) listener->Stop();
}

std::string Mesh::Name(uint32_t rank) const {
  const std::string& name = peers_[rank].name;
  return absl::StrCat(noun_, " ", name.empty() ? absl::StrCat(rank) : Quoted(name));
}

}  // namespace parashard
