#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/config/options.h"
#include "server/coordinator_host.h"

namespace parashard {

// The coordinator of a local cluster, in the process that starts it. There it outlives any server.
class EmbeddedCoordinator {
 public:
  // It listens on loopback. If the servers have logs, it keeps the map beside their folders.
  static absl::StatusOr<std::unique_ptr<EmbeddedCoordinator>> Start(const Runtime& runtime,
                                                                    const StorageSettings& storage,
                                                                    uint32_t server_count);
  ~EmbeddedCoordinator();

  std::string address() const { return listener_->endpoint().ToString(); }

 private:
  std::unique_ptr<Listener> listener_;
  std::optional<CoordinatorHost> host_;
};

}  // namespace parashard
