#pragma once

#include <cstdint>
#include <vector>

#include "table/spec.h"
#include "tests/core/cluster/stepped_cluster.h"

namespace parashard {

// Clients that push to two tables of a stepped cluster, and check all that they read. The first two
// train in sync. Any error, and any wrong answer, cancels the client's `failure`.
class Workload {
 public:
  static constexpr uint32_t kClients = 4;

  // The rows of the second table have `dim` weights, and Adam's state.
  Workload(SteppedCluster& cluster, uint64_t key_count, uint32_t dim);

  // These start a request, unless the client has many open.
  void Push(uint32_t client);
  // It must see the client's own pushes and all that have been acknowledged to anyone, and no more
  // than have been sent.
  void Pull(uint32_t client);
  // Keeps every row, and goes on in slices among whatever follows.
  void Shrink();

  // Waits for all requests. Then it checks that every push has counted exactly once.
  void Finish();

  // Of every row's weights, optimizer state and counts.
  uint64_t Digest();

  uint64_t pushes_acknowledged() const { return pushes_acknowledged_; }

 private:
  using Counters = std::vector<float>;  // By key.
  struct Trainer {
    SteppedCluster::Client& client;
    Counters sent;
    Counters acknowledged;
    int pushes = 0;
    int open = 0;
  };

  ShardRange ShardsOf(size_t range) const;
  // Counts an open request, and gives the callback that ends it.
  Channel::ReplyCallback Track(Trainer& trainer,
                               std::function<void(const Message&)> on_success = nullptr);
  void ChangeAll(Trainer& trainer, const proto::TableRequestT& request);
  void PullKeys(Trainer& trainer, const std::vector<Key>& keys);
  void AwaitAll();

  SteppedCluster& cluster_;
  const uint64_t key_count_;
  const TableSpec adam_;
  std::vector<Trainer> trainers_;
  uint64_t pushes_acknowledged_ = 0;
};

}  // namespace parashard
