#pragma once

#include <string>

#include "common/os/environment.h"
#include "common/status.h"

namespace parashard {

// The job's secret: PARASHARD_SECRET, or the contents of PARASHARD_SECRET_FILE, or those of a
// file in the user's configuration folder, which the first call creates.
absl::StatusOr<std::string> LoadSecret(const Variables& variables);

// A new secret of 256 random bits, as text.
std::string RandomSecret();

// The keys by which peers authenticate. Each is derived from the secret independently, so the
// token, which crosses the network in the clear in trusted mode, reveals no key.
struct Credentials {
  static Credentials Derive(const std::string& secret);

  // CURVE keys, 32 raw bytes each.
  std::string server_public, server_private;
  std::string client_public, client_private;
  // The PLAIN password.
  std::string token;
};

// A constant-time comparison.
bool SecretsEqual(std::string_view a, std::string_view b);

}  // namespace parashard
