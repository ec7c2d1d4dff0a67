#include "communicator/transport/zmq/connections.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "common/os/descriptor.h"
#include "communicator/transport/endpoint.h"

namespace parashard {
namespace {

// ZeroMQ does not say which connection has passed its handshake, but the bytes sent on it do. After
// the greeting's 64, CURVE sends at most 182 to a peer that it refuses and 237 to one that it
// admits (RFC 26); PLAIN sends 12 and 53 (RFC 24).
constexpr uint64_t kCurveAdmittedBytes = 272;
constexpr uint64_t kPlainAdmittedBytes = 96;
// A peer's handshake has less than 1 KiB.
constexpr uint64_t kMaxUnauthenticatedBytes = 16 << 10;

}  // namespace

size_t Connections::Limit() {
  constexpr size_t kMax = 32768;
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) return kMax;
  return std::min<size_t>(kMax, descriptors.rlim_cur / 2);
}

void Connections::Add(int descriptor) {
  admitted_.erase(descriptor);
  unauthenticated_[descriptor] = arrivals_++;
  // The extra quarter is for telling new clients that the server is full.
  const auto is_over = [&] {
    return admitted_.size() + unauthenticated_.size() > limit_ + limit_ / 4;
  };
  if (!is_over()) return;
  const auto oldest =
      std::ranges::min_element(unauthenticated_, {}, [](auto& one) { return one.second; });
  End(oldest->first);
  unauthenticated_.erase(oldest);
}

void Connections::Remove(int descriptor) {
  unauthenticated_.erase(descriptor);
  admitted_.erase(descriptor);
}

void Connections::CheckHandshakes() {
  std::erase_if(unauthenticated_, [&](const auto& entry) {
    const int descriptor = entry.first;
    tcp_info info{};
    socklen_t size = sizeof(info);
    // Only its own user can reach an ipc:// path. A system that counts no bytes leaves no choice.
    const bool is_counted = getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
                            size >= offsetof(tcp_info, tcpi_segs_out);
    if (!is_counted ||
        info.tcpi_bytes_acked > (is_encrypted_ ? kCurveAdmittedBytes : kPlainAdmittedBytes)) {
      if (IsOwn(descriptor)) admitted_.insert(descriptor);
      return true;
    }
    if (info.tcpi_bytes_received <= kMaxUnauthenticatedBytes) return false;
    End(descriptor);
    return true;
  });
}

// ZeroMQ may have closed it meanwhile, and its number may have gone to something else.
void Connections::End(int descriptor) const {
  const Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!IsOwn(copy.get())) return;
  // A reset. An orderly end would not reach a peer that is blocked on a full window.
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(copy.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  shutdown(copy.get(), SHUT_RDWR);
}

bool Connections::IsOwn(int descriptor) const {
  SocketAddress address;
  // A listening socket has no peer.
  if (getpeername(descriptor, address.get(), &address.size) != 0) return false;
  address = {};
  if (getsockname(descriptor, address.get(), &address.size) != 0) return false;
  if (address.get()->sa_family == AF_UNIX) {
    return !ipc_path_.empty() &&
           ipc_path_ == reinterpret_cast<sockaddr_un*>(address.get())->sun_path;
  }
  const absl::StatusOr<Endpoint> own = LocalEndpoint(descriptor);
  return own.ok() && own->port == port_;
}

}  // namespace parashard
