#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "communicator/client/table_client.h"
#include "communicator/geo_rows.h"
#include "communicator/step_meter.h"
#include "table/parameters.h"

namespace parashard {

struct GeoOptions {
  uint32_t trainer_count = 1;
  uint64_t k_steps = 16;
  // With more sparse rows than fit, a round ends early and the least recently used are dropped.
  uint64_t cache_bytes = uint64_t{1} << 30;
};

// A trainer's Parameters in geo mode (GEO-SGD, a form of local SGD): it optimizes a local copy of
// the rows that it uses. After each round of `k_steps`, it adds its deltas, divided by the number
// of trainers, to the servers' rows. A row takes in the other trainers' deltas when it is next
// used, and each round starts with the servers' learning rates. Not thread-safe.
class GeoCommunicator final : public Parameters {
 public:
  // `client` must outlive the communicator, and hold `tables`.
  GeoCommunicator(TableClient& client, std::vector<TableSpec> tables, GeoOptions options);

  absl::Status Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) override;
  absl::StatusOr<BatchRows> Take(const Interrupt& interrupt) override;
  absl::Status Update(BatchUpdate update, const Interrupt& interrupt) override;
  // Ends the round.
  absl::Status Flush(const Interrupt& interrupt) override;

  // Sets a table's learning rate for the rest of the round.
  void SetRate(size_t table, double rate) { copies_.at(table).set_rate(rate); }

 private:
  // A pull of the rows that a batch was missing in one round.
  struct Fetch {
    uint64_t round;
    BatchKeys keys;
    std::shared_ptr<PendingPull> pull;
  };

  struct Lookup {
    std::shared_ptr<const BatchKeys> keys;
    Fetch prefetch;
  };

  absl::StatusOr<Fetch> StartFetch(const BatchKeys& keys);
  absl::Status ApplyFetch(const Fetch& fetch, const Interrupt& interrupt);
  absl::Status MakeFresh(const BatchKeys& keys, const Interrupt& interrupt);
  absl::Status ReadRates(const Interrupt& interrupt);
  // Sends the changes, and does not wait.
  absl::Status EndRound();
  size_t sparse_bytes() const;

  TableClient& client_;
  const std::vector<TableSpec> tables_;
  const GeoOptions options_;
  const StepMeter meter_;
  std::vector<GeoRows> copies_;
  std::deque<Lookup> requested_;
  uint64_t round_ = 1;
  uint64_t steps_in_round_ = 0;
  // The push of the last round's deltas. No row is fetched until they are applied.
  std::shared_ptr<Completion> changes_ = std::make_shared<Completion>(0);
};

}  // namespace parashard
