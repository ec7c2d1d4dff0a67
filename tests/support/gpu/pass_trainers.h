#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "gpu/pass/split_pass.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/gpu/fake_links.h"
#include "tests/support/gpu/scarce_backend.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {

// Two servers, and trainers that are ready for GPU passes.
class PassTrainers {
 public:
  // With `has_links`, the devices use a stand-in for NCCL, and otherwise the host's collectives.
  explicit PassTrainers(uint32_t count, bool has_links = false) : carryovers_(count) {
    std::vector<Device> devices;
    for (uint32_t rank = 0; rank < count; ++rank) {
      clients_.push_back(cluster_.NewClient());
      backends_.push_back(std::make_shared<ScarceBackend>());
      devices.push_back(has_links ? links_.NewDevice() : Device(backends_.back()));
    }
    worlds_ = InParallel(count, [&](uint32_t rank) {
      const PeerSettings settings{rank, count, Endpoint{"rank0", 1},
                                  Endpoint{absl::StrCat("rank", rank), 1}};
      return Must(World::Join(clients_[rank]->process.runtime, settings));
    });
    ranks_ = InParallel(count, [&](uint32_t rank) {
      return Must(PassRanks::Join(devices[rank], worlds_[rank].get(), nullptr));
    });
  }

  FakeCluster& cluster() { return cluster_; }
  PassRanks& ranks(uint32_t rank) { return *ranks_[rank]; }
  // Of trainers that have no links.
  ScarceBackend& backend(uint32_t rank) { return *backends_[rank]; }

  absl::StatusOr<std::unique_ptr<SplitPass>> Begin(uint32_t rank, PassShape shape,
                                                   BatchPlan samples) {
    return SplitPass::Begin(*ranks_[rank], clients_[rank]->tables, carryovers_[rank],
                            std::move(shape), std::move(samples), nullptr, nullptr);
  }
  void ForgetMemoryLimits() {
    for (Carryover& carryover : carryovers_) carryover.memory_limit = UINT64_MAX;
  }

 private:
  FakeCluster cluster_{2};
  FakeLinks links_;
  std::vector<std::unique_ptr<FakeCluster::Client>> clients_;
  std::vector<std::shared_ptr<ScarceBackend>> backends_;
  std::vector<std::unique_ptr<World>> worlds_;
  std::vector<std::unique_ptr<PassRanks>> ranks_;
  std::vector<Carryover> carryovers_;
};

}  // namespace parashard
