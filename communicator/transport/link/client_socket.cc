#include "communicator/transport/link/client_socket.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/flat.h"
#include "communicator/transport/link/shm_link.h"
#include "communicator/transport/link/tcp_link.h"

namespace parashard {
namespace {

class ClientSocket final : public LinkedSocket {
 public:
  ClientSocket(Reactor& reactor, std::unique_ptr<Socket> inner, LinkSettings settings)
      : LinkedSocket(reactor, std::move(inner), std::move(settings), /*is_bound=*/false) {}
  ~ClientSocket() override { LinkedSocket::Stop(); }

 private:
  static constexpr std::chrono::seconds kFirstRetry{1};
  static constexpr std::chrono::seconds kLastRetry{300};

  // The server knows a link by the ZeroMQ connection beside it, so a new one needs a new link.
  void OnConnect() override {
    RemoveLinks([](const Peer&) { return true; });
    if (!settings_.is_local && !settings_.data_port) return;
    next_offer_ = std::chrono::steady_clock::now() + kSetUpTime + BackOff();
    proto::LinkOfferT offer;
    if (settings_.is_local) {
      absl::StatusOr<std::unique_ptr<ShmLink>> link = ShmLink::Create(offer);
      if (!link.ok()) return;
      AddLink(*std::move(link), {}, -1);
    }
    SendSetUp({}, Pack(offer));
  }

  void OnSetUpMessage(const Buffer& route, const Buffer& body) override {
    RemoveLinks([](const Peer& peer) { return !peer.is_ready; });
    const auto answer = Unpack<proto::LinkAnswerT>(body, "");
    // Behind a tunnel or a proxy, the data port's number would lead somewhere else.
    if (!answer.ok() || answer->data_port == 0 || answer->server_port != settings_.endpoint.port)
      return;
    const size_t key_bytes = settings_.is_encrypted ? Cipher::kKeyBytes : 0;
    if (answer->request_key.size() != key_bytes || answer->reply_key.size() != key_bytes) return;
    data_port_ = answer->data_port;
    Descriptor socket = ConnectBeside(inner_->sender_connection());
    if (!socket.is_open()) return NoticeOnce();
    AddLink(std::make_unique<TcpLink>(std::move(socket), epoll_.get(),
                                      LinkKeys{answer->request_key, answer->reply_key},
                                      settings_.timeout, answer->ticket),
            route, -1);
  }

  // Starts to connect to the data port, at the address that `connection` leads to.
  Descriptor ConnectBeside(int connection) const {
    SocketAddress address;
    if (getpeername(connection, address.get(), &address.size) != 0) return {};
    // The port has the same place in the addresses of IPv4 and IPv6.
    in_port_t& port = reinterpret_cast<sockaddr_in*>(address.get())->sin_port;
    if (address.get()->sa_family == AF_UNIX ||
        std::exchange(port, htons(data_port_)) != htons(settings_.endpoint.port))
      return {};
    Descriptor made(
        socket(address.get()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const bool has_begun =
        connect(made.get(), address.get(), address.size) == 0 || errno == EINPROGRESS;
    return has_begun ? std::move(made) : Descriptor();
  }

  void OnReady(Peer& peer) override {
    peer.link->Send({}, nullptr);
    next_offer_ = Time::max();
    retry_ = kFirstRetry;
    data_port_ = 0;
  }

  void OnBroken(const Peer& peer) override {
    next_offer_ = std::chrono::steady_clock::now() + BackOff();
    if (!peer.is_ready) return NoticeOnce();
    if (events_.on_reconnect) events_.on_reconnect();
  }

  void OnTick(Time now) override {
    if (now < next_offer_) return;
    NoticeOnce();
    OnConnect();
  }

  std::chrono::seconds BackOff() { return std::exchange(retry_, std::min(2 * retry_, kLastRetry)); }

  // Tells of a data port that was named, but has not been reached.
  void NoticeOnce() {
    if (data_port_ == 0 || !events_.on_notice || std::exchange(has_noticed_, true)) return;
    events_.on_notice(absl::StrCat("cannot be reached at its data port ", data_port_,
                                   ", so rows take a slower path. Open that port, or give the "
                                   "server a fixed one in PARASHARD_DATA_PORT."));
  }

  Time next_offer_ = Time::max();
  std::chrono::seconds retry_ = kFirstRetry;
  uint16_t data_port_ = 0;  // Until the link is ready.
  bool has_noticed_ = false;
};

}  // namespace

std::unique_ptr<Socket> WithClientLink(Reactor& reactor, std::unique_ptr<Socket> inner,
                                       LinkSettings settings) {
  return std::make_unique<ClientSocket>(reactor, std::move(inner), std::move(settings));
}

}  // namespace parashard
