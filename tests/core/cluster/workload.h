#pragma once

#include <cstdint>
#include <vector>

#include "table/spec.h"
#include "tests/core/cluster/stepped_cluster.h"

namespace parashard {

// Clients that push to two tables of a stepped cluster, and check all that they read. Two train in
// sync, two push as they please, and one only reads. Any error, and any wrong answer, cancels the
// client's `failure`.
//
// A row of the first table counts its key's pushes. The second table has Adam's state and an
// admission rule, so its rows depend on the order of the pushes.
class Workload {
 public:
  static constexpr uint32_t kClients = 5;
  // No push of its own holds this client's pulls back, so a deposed primary would answer them.
  static constexpr uint32_t kReader = 2;

  // The rows of the second table have `dim` weights.
  Workload(SteppedCluster& cluster, uint64_t key_count, uint32_t dim);

  // These start a request, unless the client has many open.
  void Push(uint32_t client);
  // It must see the client's own pushes, all that have been acknowledged to anyone, and all that
  // anyone has read. It must see no more than have been sent.
  void Pull(uint32_t client);
  // Keeps every row, and goes on in slices among whatever follows.
  void Shrink();

  // Each sync trainer pushes to all keys, and pulls them for its next step. Waits for that.
  void RunSyncStep();

  // Waits for all requests, and checks that every push has counted exactly once in both tables.
  // Gives a digest of every row's weights, optimizer state and counts.
  uint64_t CheckTotals();

  // Waits for all requests.
  bool HasSpilled();

 private:
  using Counters = std::vector<float>;  // By key.
  struct Trainer {
    SteppedCluster::Client& client;
    bool is_sync;
    Counters sent;
    Counters acknowledged;
    uint64_t pushes = 0;
    int open = 0;
  };

  ShardRange ShardsOf(size_t range) const;
  float TotalSent(Key key) const;
  // Counts an open request, and gives the callback that ends it.
  Channel::ReplyCallback Track(Trainer& trainer,
                               std::function<void(const Message&)> on_success = nullptr);
  void ChangeAll(Trainer& trainer, const proto::TableRequestT& request);
  void PushKeys(Trainer& trainer, const std::vector<Key>& wanted);
  // With `awaits_step`, a sync trainer's pull waits for the step that it has last pushed.
  void PullKeys(Trainer& trainer, const std::vector<Key>& wanted, bool awaits_step);
  // Each key must have been shown once for each push, and be admitted if that is enough.
  absl::Status CheckShows(std::span<const Key> keys, std::span<const float> whole_rows) const;
  void AwaitAll();

  SteppedCluster& cluster_;
  const uint64_t key_count_;
  const TableSpec adam_;
  std::vector<Trainer> trainers_;
  Counters highest_read_;
};

}  // namespace parashard
