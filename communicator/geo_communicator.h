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

// Parameters that a trainer optimizes in a copy of its own. After each round of `k_steps`, it adds
// its changes, divided by the number of trainers, to the servers' rows. A row takes in the others'
// changes when it is next used, and the copy their learning rates.
class GeoCommunicator final : public Parameters {
 public:
  // `client` must outlive the copy, and hold `tables`.
  GeoCommunicator(TableClient& client, std::vector<TableSpec> tables, GeoOptions options);

  absl::Status Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) override;
  absl::StatusOr<BatchRows> Take(const Interrupt& interrupt) override;
  absl::Status Update(BatchUpdate update, const Interrupt& interrupt) override;
  // Ends the round.
  absl::Status Flush(const Interrupt& interrupt) override;

  // Sets a table's learning rate for the rest of the round.
  void SetRate(size_t table, double rate) { copies_.at(table).set_rate(rate); }

 private:
  // The rows that a batch lacked in some round, on their way.
  struct Fetch {
    uint64_t round;
    BatchKeys keys;
    std::shared_ptr<PendingPull> pull;
  };

  struct Lookup {
    std::shared_ptr<const BatchKeys> keys;
    Fetch ahead;
  };

  absl::StatusOr<Fetch> StartFetch(const BatchKeys& keys);
  absl::Status TakeIn(const Fetch& fetch, const Interrupt& interrupt);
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
  // Of the last round. No row is fetched until they are applied.
  std::shared_ptr<Completion> changes_ = std::make_shared<Completion>(0);
};

}  // namespace parashard
