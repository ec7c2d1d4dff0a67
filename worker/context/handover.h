#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/os/termination.h"
#include "coordinator/membership.h"
#include "model/card.h"
#include "proto/model_generated.h"
#include "worker/config/job_config.h"

namespace parashard {

// What a trainer of an elastic job carries from one generation to the next. The model stays on the
// servers, and every trainer knows the job's position, so any one of them is enough to go on with
// no checkpoint.
struct Handover {
  // Where the trainers last paused together. The servers know how many steps have followed.
  struct Point {
    proto::TrainingProgressT position;
    ModelCard card;
    uint64_t tables_epoch = 0;
    // How many shares of the data a trainer has the memory for.
    uint32_t max_shares = 1;
    // No step has been begun since.
    bool is_at_rest = false;
  };

  // The fewest trainers that can go on from the point.
  uint32_t min_trainers() const;

  uint64_t generation = 0;  // The last that this trainer was a member of.
  // Without one, a later generation goes back to the last checkpoint.
  std::optional<Point> point;
  // Holds SIGTERM off between generations, while the servers have steps that no checkpoint has.
  std::optional<Termination::Delay> unsaved;
  // The sums of this trainer's meter in the point's epoch.
  std::vector<double> meter;
  // This trainer's speed as a multiple of the mean, and how often the job has regrouped for speeds.
  double speed = 1;
  uint32_t rebalances = 0;
};

// What the trainers of a generation make of their handovers.
struct Takeover {
  std::optional<Handover::Point> point;
  std::vector<double> meter;   // The sums of those that remain.
  std::vector<double> speeds;  // By rank.
};

// Collective. Pools what the trainers have brought, and updates `own` to match.
absl::StatusOr<Takeover> PoolHandovers(Membership& membership, const JobConfig& job, Handover& own);

}  // namespace parashard
