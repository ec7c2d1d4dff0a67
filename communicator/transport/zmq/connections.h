#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace parashard {

// Admission control for the connections that one ZeroMQ socket has accepted, by their descriptors.
// ZeroMQ limits neither their number nor what a peer may send before it is authenticated, so this
// does. Not thread-safe.
class Connections {
 public:
  // The most connections of authenticated peers: 32,768, or half of this process's descriptors.
  static size_t Limit();

  // The connections arrive at `port` or `ipc_path`.
  Connections(uint16_t port, std::string ipc_path, bool is_encrypted)
      : port_(port), ipc_path_(std::move(ipc_path)), is_encrypted_(is_encrypted) {}

  void Add(int descriptor);
  void Remove(int descriptor);

  // Records which peers have been authenticated by now, and disconnects the others if they have
  // sent more than a handshake.
  void CheckHandshakes();

  // Makes ZeroMQ close a connection, and drop what it has queued for it.
  void End(int descriptor) const;

  size_t admitted() const { return admitted_.size(); }
  bool is_over_limit() const { return admitted_.size() > limit_; }

 private:
  bool IsOwn(int descriptor) const;

  const uint16_t port_;
  const std::string ipc_path_;
  const bool is_encrypted_;
  const size_t limit_ = Limit();
  uint64_t arrivals_ = 0;
  std::map<int, uint64_t> unauthenticated_;  // With their order of arrival.
  std::set<int> admitted_;
};

}  // namespace parashard
