#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"

namespace parashard {

struct Endpoint {
  // Reads "HOST:PORT". An IPv6 address is written in brackets.
  static absl::StatusOr<Endpoint> Parse(std::string_view text);

  std::string ToString() const;
  bool operator==(const Endpoint&) const = default;

  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;
};

inline bool IsIpv6(std::string_view address) { return address.find(':') != std::string::npos; }

// The numeric addresses of `host`, IPv4 first. Never empty.
absl::StatusOr<std::vector<std::string>> Resolve(const std::string& host);

std::string HostName();

}  // namespace parashard
