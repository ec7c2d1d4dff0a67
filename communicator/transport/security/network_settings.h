#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/clock.h"
#include "common/os/environment.h"
#include "common/status.h"

namespace parashard {

enum class Security { kEncrypted, kTrusted };

struct NetworkSettings {
  // From PARASHARD_SECURITY, PARASHARD_TRANSPORT, PARASHARD_DATA_PORT and the secret.
  static absl::StatusOr<NetworkSettings> FromVariables(const Variables& variables);

  std::string secret;
  Security security = Security::kEncrypted;
  // Whether processes on one host talk over ipc:// and shared memory.
  bool use_ipc = true;
  // A TCP connection whose peer's host acknowledges nothing for this long is made anew.
  Seconds link_timeout{10};
  // Where a table server takes links over TCP, with 0 for any free port. Unset if there are none.
  std::optional<uint16_t> data_port = 0;
};

}  // namespace parashard
