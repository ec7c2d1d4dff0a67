#include "communicator/transport/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/os/descriptor.h"
#include "common/text.h"

namespace parashard {

absl::StatusOr<Endpoint> Endpoint::Parse(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return Invalid(Quoted(text), " is not HOST:PORT");
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  if (host.empty() || !std::ranges::all_of(host, allowed)) {
    return Invalid(Quoted(text), " is not HOST:PORT",
                   IsIpv6(host) ? ". An IPv6 address goes in brackets, as in [::1]:6000" : "");
  }
  uint32_t port = 0;
  if (!absl::SimpleAtoi(text.substr(colon + 1), &port) ||
      port > std::numeric_limits<uint16_t>::max()) {
    return Invalid(Quoted(text), " does not end in a port from 0 to 65535");
  }
  return Endpoint{std::string(host), static_cast<uint16_t>(port)};
}

absl::StatusOr<Endpoint> Endpoint::Parse(std::string_view text, uint16_t default_port) {
  if (HasPort(text)) return Parse(text);
  return Parse(text.starts_with('[') ? absl::StrCat(text, ":", default_port)
                                     : Endpoint{std::string(text), default_port}.ToString());
}

bool Endpoint::HasPort(std::string_view text) {
  return text.starts_with('[') ? !text.ends_with(']') : std::ranges::count(text, ':') == 1;
}

std::string Endpoint::ToString() const {
  return IsIpv6(host) ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(std::string_view place,
                                                     std::string_view list) {
  std::vector<Endpoint> endpoints;
  std::set<std::string> seen;
  for (const std::string_view text : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    PS_ASSIGN_OR_RETURN(Endpoint endpoint, At(place, Endpoint::Parse(text)));
    const std::string name = endpoint.ToString();
    if (endpoint.port == 0) return Invalid(place, ": ", name, " has port 0");
    if (!seen.insert(name).second) return Invalid(place, " names ", name, " twice");
    endpoints.push_back(std::move(endpoint));
  }
  return endpoints;
}

std::string JoinEndpoints(const std::vector<Endpoint>& endpoints) {
  return absl::StrJoin(endpoints, ",",
                       [](std::string* out, const Endpoint& one) { *out += one.ToString(); });
}

bool IsNumeric(const std::string& host) {
  in_addr unused{};
  return IsIpv6(host) || inet_pton(AF_INET, host.c_str(), &unused) == 1;
}

absl::StatusOr<std::vector<std::string>> Resolve(const std::string& host) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::NotFoundError(absl::StrCat("cannot resolve ", host, ": ", gai_strerror(error)));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    char text[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof(text), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.emplace_back(text);
    }
  }
  freeaddrinfo(found);
  if (addresses.empty()) return absl::NotFoundError(host + " has no address");
  std::ranges::stable_sort(addresses, {}, IsIpv6);
  return addresses;
}

bool ShareAnAddress(const std::string& host, const std::string& other) {
  const auto ours = Resolve(host);
  const auto theirs = Resolve(other);
  return ours.ok() && theirs.ok() && std::ranges::find_first_of(*ours, *theirs) != ours->end();
}

absl::StatusOr<SocketAddress> SocketAddress::Of(const Endpoint& endpoint) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, Resolve(endpoint.host));
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(addresses[0].c_str(), absl::StrCat(endpoint.port).c_str(), &hints, &found) != 0) {
    return Invalid(addresses[0], " is not a usable address");
  }
  SocketAddress address{.size = found->ai_addrlen};
  std::memcpy(address.get(), found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

absl::StatusOr<Endpoint> LocalEndpoint(int socket) {
  SocketAddress address;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (getsockname(socket, address.get(), &address.size) != 0 ||
      getnameinfo(address.get(), address.size, host, sizeof(host), port, sizeof(port),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return SystemError("cannot read a socket's address");
  }
  return Endpoint{host, static_cast<uint16_t>(std::stoi(port))};
}

absl::StatusOr<std::string> AddressFacing(const std::string& host) {
  PS_ASSIGN_OR_RETURN(SocketAddress address, SocketAddress::Of({host, 1}));
  // Connecting a datagram socket only picks a route.
  const Descriptor probe(socket(address.get()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), address.get(), address.size) != 0) {
    return SystemError("cannot find a route to " + host);
  }
  PS_ASSIGN_OR_RETURN(const Endpoint own, LocalEndpoint(probe.get()));
  return own.host;
}

std::string HostName() {
  char name[256] = {};
  return gethostname(name, sizeof(name) - 1) == 0 ? name : "unknown";
}

}  // namespace parashard
