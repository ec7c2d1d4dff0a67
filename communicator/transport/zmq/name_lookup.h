#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace parashard {

// Asynchronous DNS resolution of one host name. Each lookup runs on a detached thread, as a name
// server may take many seconds to answer, or to fail. Thread-safe.
class NameLookup : public std::enable_shared_from_this<NameLookup> {
 public:
  explicit NameLookup(std::string host) : host_(std::move(host)) {}

  // The name's first address, or "" if it has none. Nothing if there is no recent answer. Never
  // blocks. While it is being called, the answer is renewed a few times a second.
  std::optional<std::string> Poll();

 private:
  void RunLookup();

  const std::string host_;
  std::mutex mutex_;
  bool is_running_ = false;
  std::optional<std::string> answer_;
  std::chrono::steady_clock::time_point answered_at_;
};

}  // namespace parashard
