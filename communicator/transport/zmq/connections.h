#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace parashard {

// The connections that one ZeroMQ socket has accepted, by their descriptors. ZeroMQ limits neither
// their number nor what a peer may send before it is admitted, so this does. Not thread-safe.
class Connections {
 public:
  // The most that peers may have who hold the secret: 32,768, or half of this process's
  // descriptors.
  static size_t Limit();

  // They arrive at `port` or `ipc_path`.
  Connections(uint16_t port, std::string ipc_path, bool is_encrypted)
      : port_(port), ipc_path_(std::move(ipc_path)), is_encrypted_(is_encrypted) {}

  void Add(int descriptor);
  void Remove(int descriptor);

  // Notes who has been admitted by now, and ends the connections of those who send more than a
  // handshake without.
  void Review();

  // Has ZeroMQ close one, and drop what it holds for it.
  void End(int descriptor) const;

  size_t admitted() const { return admitted_.size(); }
  bool is_crowded() const { return admitted_.size() > limit_; }

 private:
  bool IsOwn(int descriptor) const;

  const uint16_t port_;
  const std::string ipc_path_;
  const bool is_encrypted_;
  const size_t limit_ = Limit();
  uint64_t arrivals_ = 0;
  std::map<int, uint64_t> strangers_;  // With their places in the order of arrival.
  std::set<int> admitted_;
};

}  // namespace parashard
