#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "communicator/cluster/peer_settings.h"
#include "coordinator/rendezvous.h"

namespace parashard {

struct Peer {
  std::string name;  // May be empty.
  uint32_t rank = 0;
  Endpoint endpoint;
};

// A full mesh of peers. Each listens, and calls the others over ordered channels that open on first
// use. They exchange addresses at a rendezvous on rank 0, the master, and their calls do not depend
// on it afterwards. Thread-safe after Join.
class Mesh {
 public:
  // Runs when a peer that has a channel is found dead, on any thread, and must not block.
  using LossCallback = std::function<void(uint32_t rank, const absl::Status&)>;

  // `noun` is what messages call a member.
  Mesh(Runtime runtime, std::string noun, LossCallback on_loss = nullptr)
      : runtime_(std::move(runtime)), noun_(std::move(noun)), on_loss_(std::move(on_loss)) {}
  ~Mesh();

  // Waits until all are listening. `service` may get requests before this returns, and must
  // outlive the mesh.
  absl::Status Join(const PeerSettings& settings, const std::string& name, proto::Service id,
                    Service& service, const Interrupt& interrupt);

  Channel& To(uint32_t rank);

  // Fails all calls on the channels, now and later.
  void Abort(const absl::Status& reason);

  // Lets the same addresses be used for a new mesh, while this one is still shutting down.
  void BeginClosing();

  // The service is not called again.
  void StopListening();

  const Runtime& runtime() const { return runtime_; }
  Rendezvous& rendezvous() { return *rendezvous_; }
  const std::vector<Peer>& peers() const { return peers_; }
  uint32_t rank() const { return rank_; }
  // As in `worker "a"` or `rank 2`.
  std::string Name(uint32_t rank) const;

 private:
  absl::Status Listen(const PeerSettings& settings, const Endpoint& master);

  const Runtime runtime_;
  const std::string noun_;
  const LossCallback on_loss_;
  uint32_t rank_ = 0;
  std::vector<Peer> peers_;
  // The last is this process's own. Rank 0 has the master's before it, if that is another address.
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::unique_ptr<Rendezvous> rendezvous_;

  std::mutex mutex_;
  absl::Status aborted_;
  std::map<uint32_t, std::unique_ptr<Channel>> channels_;
};

}  // namespace parashard
