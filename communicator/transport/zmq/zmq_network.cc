#include "communicator/transport/zmq/zmq_network.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "common/os/cores.h"
#include "communicator/transport/link/client_socket.h"
#include "communicator/transport/link/server_socket.h"
#include "communicator/transport/reactor.h"
#include "communicator/transport/security/secret.h"
#include "communicator/transport/zmq/ipc_folder.h"
#include "communicator/transport/zmq/zmq_socket.h"
#include "zmq.hpp"

namespace parashard {
namespace {

// The default for local sockets is too small to hold one batch.
constexpr int kLocalBufferBytes = 4 << 20;

constexpr int kClientEvents = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED |
                              ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                              ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                              ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;

constexpr int kServerEvents = ZMQ_EVENT_LISTENING | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED;

constexpr char kZapDomain[] = "parashard";
// Makes a handshake fail, instead of pass, if the ZAP handler is missing. zmq.h keeps this
// option among its drafts.
constexpr zmq::sockopt::integral_option<93, int, true> kZapEnforceDomain;

absl::StatusOr<std::string> AddressToBind(const std::string& host) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, Resolve(host));
  if (IsNumeric(host) || host.starts_with("localhost")) return addresses[0];
  // Many systems resolve their own name to loopback, where no other machine would find them.
  const auto first_label = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const bool is_own_name =
      addresses[0] == "127.0.1.1" ||
      (addresses[0].starts_with("127.") && first_label(host) == first_label(HostName()));
  return is_own_name ? "0.0.0.0" : addresses[0];
}

// ZeroMQ closes a socket in the background, so the port of one that was just closed is busy still.
void BindWithRetry(zmq::socket_t& socket, const std::string& address) {
  for (int attempts_left = 50; zmq_bind(socket.handle(), address.c_str()) != 0; --attempts_left) {
    if ((errno != EADDRINUSE && errno != EINTR) || attempts_left == 0) throw zmq::error_t();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

class ReactorTimer final : public Timer {
 public:
  ReactorTimer(Reactor& reactor, std::function<void()> on_tick)
      : reactor_(reactor), id_(reactor.Add(/*descriptor=*/-1, nullptr, std::move(on_tick))) {}
  ~ReactorTimer() override { reactor_.Remove(id_); }

 private:
  Reactor& reactor_;
  const Reactor::Id id_;
};

class ZmqNetwork final : public Network {
 public:
  ZmqNetwork(const NetworkSettings& settings, std::unique_ptr<Reactor> reactor)
      : encrypted_(settings.security == Security::kEncrypted),
        use_ipc_(settings.use_ipc),
        link_timeout_ms_(std::clamp(settings.link_timeout.count(), 2.0, 3600.0) * 1000),
        data_port_(settings.data_port),
        credentials_(Credentials::Derive(settings.secret)),
        context_(/*io_threads=*/std::clamp(UsableCores() / 4, 1, 4), /*max_sockets=*/16384),
        reactor_(std::move(reactor)) {
    // CURVE alone admits any client that knows the server's public key, so this comes first.
    zmq::socket_t handler(context_, zmq::socket_type::rep);
    handler.set(zmq::sockopt::linger, 0);
    handler.bind("inproc://zeromq.zap.01");
    zap_ = std::make_unique<ZmqSocket>(*reactor_, memory_, std::move(handler), zmq::socket_t(), "");
    zap_->Start({.on_message = [this](const Frames& request) { Authenticate(request); }});
  }

  absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) override {
    return Bind(endpoint, encrypted_);
  }
  absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                  const LocalAddress& local_address) override {
    return Connect(endpoint, local_address, encrypted_);
  }
  std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) override {
    return std::make_unique<ReactorTimer>(*reactor_, std::move(on_tick));
  }
  Network& Encrypted() override { return always_encrypted_; }

 private:
  class AlwaysEncrypted final : public Network {
   public:
    explicit AlwaysEncrypted(ZmqNetwork& network) : network_(network) {}

    absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) override {
      return network_.Bind(endpoint, true);
    }
    absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                    const LocalAddress& local_address) override {
      return network_.Connect(endpoint, local_address, true);
    }
    std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) override {
      return network_.StartTimer(std::move(on_tick));
    }
    Network& Encrypted() override { return *this; }

   private:
    ZmqNetwork& network_;
  };

  absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint, bool encrypted) {
    const std::string place = "cannot listen on " + endpoint.ToString();
    PS_ASSIGN_OR_RETURN(const std::string address, At(place, AddressToBind(endpoint.host)));
    try {
      zmq::socket_t socket = NewSocket(zmq::socket_type::router);
      socket.set(zmq::sockopt::linger, 500);  // Time for the last replies to leave.
      socket.set(zmq::sockopt::backlog, 4096);
      // Both are for each connection, and matter only with a peer that ignores flow control. Beyond
      // the first, the peer waits; beyond the second, its replies are dropped.
      socket.set(zmq::sockopt::rcvhwm, 256);
      socket.set(zmq::sockopt::sndhwm, 1 << 16);
      socket.set(zmq::sockopt::ipv6, IsIpv6(address));
      socket.set(zmq::sockopt::zap_domain, kZapDomain);
      socket.set(kZapEnforceDomain, true);
      if (encrypted) {
        socket.set(zmq::sockopt::curve_server, true);
        socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(credentials_.server_private));
      } else {
        socket.set(zmq::sockopt::plain_server, true);
      }
      zmq::socket_t monitor = Monitor(socket, kServerEvents);
      const int listening = BindTcp(socket, monitor, {address, endpoint.port});
      const std::string bound = socket.get(zmq::sockopt::last_endpoint);
      const auto port = static_cast<uint16_t>(std::stoi(bound.substr(bound.rfind(':') + 1)));

      const std::string path = use_ipc_ ? BindIpc(socket) : "";
      auto made =
          std::make_unique<ZmqSocket>(*reactor_, memory_, std::move(socket), std::move(monitor),
                                      path, std::make_unique<Connections>(port, path, encrypted));
      return BoundSocket{WithServerLinks(*reactor_, std::move(made),
                                         ForLinks({address, port}, encrypted, /*is_local=*/false)),
                         {endpoint.host, port},
                         path.empty() ? LocalAddress{} : LocalAddress{HostIdentity(), path},
                         std::make_unique<ClosedInForks>(listening)};
    } catch (const zmq::error_t& error) {
      return absl::UnavailableError(absl::StrCat(place, ": ", error.what()));
    }
  }

  absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                  const LocalAddress& local_address,
                                                  bool encrypted) {
    const bool ipc =
        use_ipc_ && local_address.host == HostIdentity() && IsOwnIpcPath(local_address.address);
    try {
      zmq::socket_t socket = NewSocket(zmq::socket_type::dealer);
      socket.set(zmq::sockopt::linger, 0);
      socket.set(zmq::sockopt::reconnect_ivl, 25);
      socket.set(zmq::sockopt::reconnect_ivl_max, 400);
      // The system would go on for minutes with an address that the name no longer has.
      socket.set(zmq::sockopt::connect_timeout, std::max(link_timeout_ms_ / 4, 1500));
      // A frozen server accepts connections. That is for the heartbeats to judge.
      socket.set(zmq::sockopt::handshake_ivl, 0);
      if (encrypted && !ipc) {
        socket.set(zmq::sockopt::curve_serverkey, zmq::buffer(credentials_.server_public));
        socket.set(zmq::sockopt::curve_publickey, zmq::buffer(credentials_.client_public));
        socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(credentials_.client_private));
      } else {
        socket.set(zmq::sockopt::plain_username, kZapDomain);
        socket.set(zmq::sockopt::plain_password, credentials_.token);
      }
      zmq::socket_t monitor = Monitor(socket, kClientEvents);
      if (ipc) socket.set(zmq::sockopt::sndbuf, kLocalBufferBytes);
      socket.set(zmq::sockopt::ipv6, IsIpv6(endpoint.host));
      const bool is_named = !ipc && !IsNumeric(endpoint.host);
      if (!is_named)
        socket.connect(ipc ? "ipc://" + local_address.address : "tcp://" + endpoint.ToString());
      auto made = std::make_unique<ZmqSocket>(*reactor_, memory_, std::move(socket),
                                              std::move(monitor), "");
      if (is_named) made->ConnectByName(LookupOf(endpoint.host), endpoint.port);
      return WithClientLink(*reactor_, std::move(made), ForLinks(endpoint, encrypted, ipc));
    } catch (const zmq::error_t& error) {
      return absl::UnavailableError(absl::StrCat("cannot open a connection: ", error.what()));
    }
  }

  LinkSettings ForLinks(const Endpoint& endpoint, bool encrypted, bool is_local) const {
    return {encrypted, Seconds(link_timeout_ms_ / 1000), endpoint, data_port_, is_local};
  }

  // ZMQ_HEARTBEAT_* stay unset: they can abort the process, and drop peers that are alive.
  zmq::socket_t NewSocket(zmq::socket_type type) {
    zmq::socket_t socket(context_, type);
    // ZeroMQ's limits count messages and drop them silently. Ours are windows in bytes.
    socket.set(zmq::sockopt::sndhwm, 0);
    socket.set(zmq::sockopt::rcvhwm, 0);
    // CURVE adds a few bytes to each frame.
    socket.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(kMaxFrameBytes + 1024));
    socket.set(zmq::sockopt::tcp_maxrt, link_timeout_ms_);
    socket.set(zmq::sockopt::tcp_keepalive, 1);
    socket.set(zmq::sockopt::tcp_keepalive_idle, link_timeout_ms_ / 2000);
    socket.set(zmq::sockopt::tcp_keepalive_intvl, std::max(link_timeout_ms_ / 10'000, 1));
    return socket;
  }

  // Returns the listening descriptor, which ZeroMQ tells only to a monitor.
  static int BindTcp(zmq::socket_t& socket, zmq::socket_t& monitor, const Endpoint& endpoint) {
    BindWithRetry(socket, "tcp://" + endpoint.ToString());
    zmq::message_t frames[2];
    for (zmq::message_t& frame : frames) {
      while (zmq_msg_recv(frame.handle(), monitor.handle(), 0) < 0) {
        if (errno != EINTR) throw zmq::error_t();
      }
    }
    return MonitorEvent::Read(frames[0].data<char>()).descriptor;
  }

  // Returns the path, or "" if TCP must do. Each bind keeps the options that it was made with,
  // so the TCP port stays encrypted.
  static std::string BindIpc(zmq::socket_t& socket) {
    const std::optional<std::string> path = NewIpcPath();
    if (!path) return "";
    socket.set(zmq::sockopt::plain_server, true);
    socket.set(zmq::sockopt::sndbuf, kLocalBufferBytes);
    return zmq_bind(socket.handle(), ("ipc://" + *path).c_str()) == 0 ? *path : "";
  }

  std::shared_ptr<NameLookup> LookupOf(const std::string& host) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<NameLookup>& lookup = lookups_[host];
    if (lookup == nullptr) lookup = std::make_shared<NameLookup>(host);
    return lookup;
  }

  zmq::socket_t Monitor(zmq::socket_t& socket, int events) {
    const std::string address = absl::StrCat("inproc://monitor-", next_monitor_++);
    zmq::socket_t monitor(context_, zmq::socket_type::pair);
    monitor.set(zmq::sockopt::linger, 0);
    monitor.set(zmq::sockopt::rcvhwm, 0);
    if (zmq_socket_monitor(socket.handle(), address.c_str(), events) != 0) throw zmq::error_t();
    monitor.connect(address);
    return monitor;
  }

  // A ZAP request (ZeroMQ RFC 27): version, id, domain, address, identity, mechanism, and then
  // the client's public key, or its user name and password.
  void Authenticate(const Frames& request) {
    const std::string_view mechanism = request[5].view();
    const std::string_view proof = request.back().view();
    const bool admitted =
        (mechanism == "CURVE" && SecretsEqual(proof, credentials_.client_public)) ||
        (mechanism == "PLAIN" && SecretsEqual(proof, credentials_.token));
    zap_->Send({request[0], request[1], Buffer::CopyOf(admitted ? "200" : "400"), {}, {}, {}});
  }

  const bool encrypted_;
  const bool use_ipc_;
  const int link_timeout_ms_;
  const std::optional<uint16_t> data_port_;
  const Credentials credentials_;
  AlwaysEncrypted always_encrypted_{*this};
  std::atomic<uint64_t> next_monitor_{0};
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<NameLookup>> lookups_;
  zmq::context_t context_;
  MemoryReader memory_;
  std::unique_ptr<Reactor> reactor_;
  std::unique_ptr<ZmqSocket> zap_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> StartZmqNetwork(const NetworkSettings& settings) {
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Reactor> reactor, Reactor::Start());
  try {
    return std::make_unique<ZmqNetwork>(settings, std::move(reactor));
  } catch (const zmq::error_t& error) {
    return absl::UnavailableError(absl::StrCat("cannot start ZeroMQ: ", error.what()));
  }
}

}  // namespace parashard
