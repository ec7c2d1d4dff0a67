#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "communicator/transport/endpoint.h"

namespace parashard {

// The servers of a service. Server `machine * servers_per_machine + k` listens on its machine's
// port plus k.
struct IpConfig {
  static constexpr uint16_t kDefaultPort = 30050;

  // Reads one machine a line, as "HOST" or "HOST PORT". An error names the file and the line.
  static absl::StatusOr<IpConfig> Read(const std::string& path, uint32_t servers_per_machine);
  static absl::StatusOr<IpConfig> Parse(std::string_view text, std::string_view path,
                                        uint32_t servers_per_machine);

  uint32_t machine_count() const { return servers.size() / servers_per_machine; }

  // Fail unless the id is in range.
  absl::Status CheckServer(int64_t server_id) const;
  absl::Status CheckMachine(int64_t machine_id) const;

  std::vector<Endpoint> servers;  // By id.
  uint32_t servers_per_machine = 1;
};

}  // namespace parashard
