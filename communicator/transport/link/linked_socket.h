#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "communicator/transport/link/link.h"
#include "communicator/transport/reactor.h"

namespace parashard {

struct LinkSettings {
  bool is_encrypted = true;
  Seconds timeout{10};  // As in TcpLink.
  Endpoint endpoint;    // The server's. For a bound socket, its host is an address.
  // As in NetworkSettings. A client only asks whether it is set.
  std::optional<uint16_t> data_port;
  bool is_local = false;  // For a client: whether it connects by a LocalAddress.
};

// A socket that sends and receives by links where it has them, and otherwise by the ZeroMQ socket
// that it wraps. Subclasses set up the links, for a client and for a server. Each side begins with
// an empty message, and uses a link once it has had one from the other.
//
// A subclass's destructor must call Stop. Its methods run as the socket's events do.
class LinkedSocket : public Socket {
 public:
  void UseLinks(size_t shared_bytes) override;
  void Start(SocketEvents events) override;
  void Stop() override;
  void Send(Frames frames) override { SendHolding(std::move(frames), nullptr); }
  void SendHolding(Frames frames, const std::shared_ptr<void>& held) override;
  Buffer Allocate(const Buffer& route, size_t bytes) override;

  bool has_links() const override { return link_count_ > 0; }
  void BeginPolling() override;
  void EndPolling() override;
  void Poll() override;

  void Wake() override { inner_->Wake(); }
  size_t connections() const override { return inner_->connections(); }
  bool is_over_limit() const override { return inner_->is_over_limit(); }
  int sender_connection() const override {
    return sender_ ? *sender_ : inner_->sender_connection();
  }
  void Disconnect(int connection) override;
  bool is_sender_local() const override { return !sender_ && inner_->is_sender_local(); }
  bool ReadSender(uint64_t address, const Buffer& into) override {
    return !sender_ && inner_->ReadSender(address, into);
  }

 protected:
  using Time = std::chrono::steady_clock::time_point;

  // How long a link's set-up may take.
  static constexpr std::chrono::seconds kSetUpTime{10};

  struct Peer {
    std::unique_ptr<Link> link;
    Buffer route;    // Empty for a client's.
    int connection;  // The ZeroMQ connection beside it.
    std::atomic<bool> is_ready{false};
  };

  LinkedSocket(Reactor& reactor, std::unique_ptr<Socket> inner, LinkSettings settings,
               bool is_bound)
      : inner_(std::move(inner)),
        settings_(std::move(settings)),
        reactor_(reactor),
        is_bound_(is_bound) {}

  // The ZeroMQ connection is new, or the socket has started.
  virtual void OnConnect() {}
  virtual void OnSetUpMessage(const Buffer& route, const Buffer& body) = 0;
  virtual void OnReady(Peer& /*peer*/) {}
  // After the link is removed.
  virtual void OnBroken(const Peer& /*peer*/) {}
  // A descriptor in the epoll set that is not a link's has input.
  virtual void OnInput(int /*descriptor*/) {}
  virtual void OnTick(Time now) = 0;

  void SendSetUp(const Buffer& route, const Buffer& body) const;
  // Replaces any link that the route has.
  Peer& AddLink(std::unique_ptr<Link> link, const Buffer& route, int connection);
  void RemoveLinks(absl::FunctionRef<bool(const Peer&)> matches);
  void Watch(int descriptor, uint32_t events) const;
  void Unwatch(int descriptor) const;
  size_t shared_links() const { return in_memory_.size(); }

  const std::unique_ptr<Socket> inner_;
  const LinkSettings settings_;
  SocketEvents events_;
  size_t shared_bytes_ = 0;
  Descriptor epoll_;  // Closed if the socket uses no links.

 private:
  // Makes `event` hold the mutex of the events.
  template <typename... Arguments, typename Event>
  std::function<void(Arguments...)> Serialized(Event event);
  void OnInnerMessage(Frames frames);
  // Needs the mutex of the events. `checks_descriptors` costs a system call.
  void ServeLinks(bool checks_descriptors);
  void Receive(const std::shared_ptr<Peer>& peer, bool is_signaled);
  // Has the links wake the network thread, unless some thread polls. Needs the mutex of the links.
  void UpdateSignals();
  std::shared_ptr<Peer> FindReady(const Buffer& route) const;

  Reactor& reactor_;
  const bool is_bound_;
  std::atomic<Reactor::Id> watcher_{0};
  std::atomic<size_t> link_count_{0};

  std::mutex events_mutex_;
  bool is_stopped_ = false;
  std::optional<int> sender_;  // The connection, while a link's message is delivered.

  // The links change only under both mutexes, so either is enough to read them.
  mutable std::mutex links_mutex_;
  std::map<std::string, std::shared_ptr<Peer>, std::less<>> by_route_;
  std::map<int, std::shared_ptr<Peer>> by_descriptor_;
  std::vector<std::shared_ptr<Peer>> in_memory_;
  int pollers_ = 0;
  bool is_muted_ = false;
};

}  // namespace parashard
