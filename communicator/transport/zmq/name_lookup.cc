#include "communicator/transport/zmq/name_lookup.h"

#include <system_error>
#include <thread>

#include "communicator/transport/endpoint.h"

namespace parashard {

std::optional<std::string> NameLookup::Poll() {
  constexpr std::chrono::milliseconds kRenewal(250);
  // By then, an address may be another server's.
  constexpr std::chrono::seconds kExpiry(2);
  const std::lock_guard lock(mutex_);
  const auto age = std::chrono::steady_clock::now() - answered_at_;
  if (age > kExpiry) answer_.reset();
  if (is_running_ || (answer_ && age < kRenewal)) return answer_;
  try {
    std::thread([self = shared_from_this()] { self->RunLookup(); }).detach();
    is_running_ = true;
  } catch (const std::system_error&) {
    is_running_ = false;  // The next call tries again.
  }
  return answer_;
}

void NameLookup::RunLookup() {
  const absl::StatusOr<std::vector<std::string>> addresses = Resolve(host_);
  const std::lock_guard lock(mutex_);
  answer_ = addresses.ok() ? addresses->front() : "";
  answered_at_ = std::chrono::steady_clock::now();
  is_running_ = false;
}

}  // namespace parashard
