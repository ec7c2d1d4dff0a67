#include "communicator/transport/link/server_socket.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>
#include <utility>

#include "common/flat.h"
#include "communicator/transport/link/shm_link.h"
#include "communicator/transport/link/tcp_link.h"
#include "communicator/transport/security/secret.h"

namespace parashard {
namespace {

constexpr size_t kTicketBytes = 16;
// Connections that have not shown a ticket. Beyond this, the oldest is closed.
constexpr size_t kMaxArrivals = 64;

absl::StatusOr<Descriptor> Listen(const Endpoint& endpoint) {
  PS_ASSIGN_OR_RETURN(SocketAddress address, SocketAddress::Of(endpoint));
  Descriptor made(socket(address.get()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int yes = 1;
  const int no = 0;
  setsockopt(made.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  if (IsIpv6(endpoint.host)) setsockopt(made.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no));
  if (bind(made.get(), address.get(), address.size) != 0 || listen(made.get(), 4096) != 0) {
    return SystemError("cannot listen on the data port " + endpoint.ToString());
  }
  return made;
}

class ServerSocket final : public LinkedSocket {
 public:
  ServerSocket(Reactor& reactor, std::unique_ptr<Socket> inner, LinkSettings settings)
      : LinkedSocket(reactor, std::move(inner), std::move(settings), /*is_bound=*/true) {}
  ~ServerSocket() override { LinkedSocket::Stop(); }

 private:
  struct Ticket {
    std::string bytes;
    Buffer route;
    int connection;
    LinkKeys keys;
    Time expiry;
  };

  struct Arrival {
    Descriptor socket;
    Time expiry;
    std::string ticket;  // As much as has come.
  };

  void OnSetUpMessage(const Buffer& route, const Buffer& body) override {
    RemoveLinks([&](const Peer& peer) { return peer.route.view() == route.view(); });
    tickets_.remove_if([&](const Ticket& ticket) { return ticket.route.view() == route.view(); });
    const auto offer = Unpack<proto::LinkOfferT>(body, "");
    if (!offer.ok() || (offer->nonce != 0 && ShareMemory(route, *offer))) return;
    SendSetUp(route, Pack(offer->nonce == 0 ? IssueTicket(route) : proto::LinkAnswerT()));
  }

  bool ShareMemory(const Buffer& route, const proto::LinkOfferT& offer) {
    const size_t most = std::max<size_t>(1, shared_bytes_ / (2 * sizeof(SharedQueue::arena)));
    if (shared_links() >= most || !inner_->is_sender_local()) return false;
    absl::StatusOr<std::unique_ptr<ShmLink>> link =
        ShmLink::Accept(inner_->sender_process(), offer);
    return link.ok() &&
           AddLink(*std::move(link), route, inner_->sender_connection()).link->Send({}, nullptr);
  }

  proto::LinkAnswerT IssueTicket(const Buffer& route) {
    if (!OpenDataPort()) return {};
    const size_t key_bytes = settings_.is_encrypted ? Cipher::kKeyBytes : 0;
    const Ticket& ticket =
        tickets_.emplace_back(RandomBytes(kTicketBytes), route, inner_->sender_connection(),
                              LinkKeys{RandomBytes(key_bytes), RandomBytes(key_bytes)},
                              std::chrono::steady_clock::now() + kSetUpTime);
    return {.server_port = settings_.endpoint.port,
            .data_port = data_port_,
            .ticket = ticket.bytes,
            .request_key = ticket.keys.receiving,
            .reply_key = ticket.keys.sending};
  }

  bool OpenDataPort() {
    if (data_port_ != 0 || !settings_.data_port) return data_port_ != 0;
    absl::StatusOr<Descriptor> opened = Listen({settings_.endpoint.host, *settings_.data_port});
    const absl::StatusOr<Endpoint> bound =
        opened.ok() ? LocalEndpoint(opened->get()) : opened.status();
    if (!bound.ok()) {
      if (events_.on_notice && !std::exchange(has_noticed_, true)) {
        events_.on_notice(absl::StrCat(bound.status().message(), ", so rows take a slower path"));
      }
      return false;
    }
    listening_ = *std::move(opened);
    closes_listening_.emplace(listening_.get());
    data_port_ = bound->port;
    // By edges, or a connection that cannot be accepted would keep the network thread spinning.
    Watch(listening_.get(), EPOLLIN | EPOLLET);
    return true;
  }

  void OnInput(int descriptor) override {
    if (descriptor == listening_.get()) return AcceptAll();
    const auto arrival = std::ranges::find_if(
        arrivals_, [&](const Arrival& one) { return one.socket.get() == descriptor; });
    if (arrival != arrivals_.end()) ReadTicket(arrival);
  }

  void AcceptAll() {
    for (size_t count = 0; count < kMaxArrivals && listening_.is_open(); ++count) {
      Descriptor socket(accept4(listening_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket.is_open()) return;
      if (arrivals_.size() >= kMaxArrivals + tickets_.size()) Take(arrivals_.begin());
      Watch(socket.get(), EPOLLIN);
      arrivals_.push_back({std::move(socket), std::chrono::steady_clock::now() + kSetUpTime});
    }
  }

  Arrival Take(std::list<Arrival>::iterator arrival) {
    Unwatch(arrival->socket.get());
    Arrival taken = std::move(*arrival);
    arrivals_.erase(arrival);
    return taken;
  }

  void ReadTicket(std::list<Arrival>::iterator arrival) {
    std::array<char, kTicketBytes> bytes;
    const ssize_t count =
        recv(arrival->socket.get(), bytes.data(), kTicketBytes - arrival->ticket.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count > 0 && arrival->ticket.append(bytes.data(), count).size() < kTicketBytes) return;
    Arrival taken = Take(arrival);
    const auto ticket = std::ranges::find_if(
        tickets_, [&](const Ticket& one) { return SecretsEqual(one.bytes, taken.ticket); });
    if (ticket == tickets_.end()) return;
    auto link = std::make_unique<TcpLink>(std::move(taken.socket), epoll_.get(), ticket->keys,
                                          settings_.timeout);
    AddLink(std::move(link), ticket->route, ticket->connection).link->Send({}, nullptr);
    tickets_.erase(ticket);
  }

  void OnTick(Time now) override {
    while (!tickets_.empty() && tickets_.front().expiry <= now) tickets_.pop_front();
    while (!arrivals_.empty() && arrivals_.front().expiry <= now) Take(arrivals_.begin());
    // For the connections that an edge has left waiting.
    AcceptAll();
  }

  Descriptor listening_;
  std::optional<ClosedInForks> closes_listening_;
  uint16_t data_port_ = 0;
  bool has_noticed_ = false;
  std::list<Ticket> tickets_;  // Both from the oldest.
  std::list<Arrival> arrivals_;
};

}  // namespace

std::unique_ptr<Socket> WithServerLinks(Reactor& reactor, std::unique_ptr<Socket> inner,
                                        LinkSettings settings) {
  return std::make_unique<ServerSocket>(reactor, std::move(inner), std::move(settings));
}

}  // namespace parashard
