#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace parashard {

// Resolves one host name, again and again, on threads that no one waits for: a name server may
// take many seconds to answer, or to fail. Thread-safe.
class NameLookup : public std::enable_shared_from_this<NameLookup> {
 public:
  explicit NameLookup(std::string host) : host_(std::move(host)) {}

  // The name's first address, or "" if it has none. Nothing if there is no recent answer. Never
  // blocks. While it is being called, the answer is renewed a few times a second.
  std::optional<std::string> Poll();

 private:
  void Look();

  const std::string host_;
  std::mutex mutex_;
  bool is_looking_ = false;
  std::optional<std::string> answer_;
  std::chrono::steady_clock::time_point answered_at_;
};

}  // namespace parashard
