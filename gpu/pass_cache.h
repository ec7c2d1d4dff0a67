#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "gpu/copied_table.h"
#include "gpu/key_plan.h"
#include "gpu/row_loan.h"
#include "gpu/spread_table.h"

namespace parashard {

// The rows of a list of ids, and what it takes to sum their gradients.
struct Lookup {
  Indexes indexes;  // Among this trainer's keys.
  std::optional<Grouping> grouping;
  kernels::RowView rows{};  // Valid until the next step.
  DeviceArray<float> fetched;
};

// One trainer's share of a step.
struct StepShare {
  std::vector<RowSums> sums;  // For each sparse table, or empty for none.
  std::vector<double> rates;  // Likewise; or empty for the tables' own. Trainer 0's count.
  uint64_t samples = 0;
};

// The rows of some steps, on the trainers' devices. Steps use no server.
//
// Trainers work in rounds. In each, all say what they want, and serve each other's lookups. So they
// may look up different tables, in any number and order, between two meetings. Not thread-safe.
class PassCache {
 public:
  // All trainers call this, with the keys of each of `tables`. The sparse ones come first.
  static absl::StatusOr<std::unique_ptr<PassCache>> Begin(PassRanks& ranks, TableClient& client,
                                                          std::span<const PassTable> tables,
                                                          const KeyPlan& plan, uint64_t end_step,
                                                          const Interrupt& interrupt);

  const Device& device() const { return ranks_.device(); }
  const TableSpec& spec(size_t table) { return sparse_[table].owned().spec(); }
  CopiedTable& dense(size_t index) { return dense_[index]; }

  // These need no other trainer, and their errors change nothing.
  absl::StatusOr<Lookup> Locate(size_t table, const DeviceArray<Key>& ids,
                                std::optional<Key> padding);
  absl::StatusOr<RowSums> Sum(size_t table, Lookup& lookup, const kernels::Terms& terms);
  // Sums a table's parts of a step, and checks the result.
  absl::StatusOr<RowSums> Merge(size_t table, std::span<const RowSums> parts);

  // After an error of the rest, the cache is of no more use.

  // Sets the lookup's rows.
  absl::Status Fetch(size_t table, Lookup& lookup, Missing missing, const Interrupt& interrupt);
  // Serves the others' lookups until they have no more.
  absl::Status Rest(const Interrupt& interrupt) {
    return AwaitAll(Blank(Intent::kRest), interrupt);
  }
  // Waits until all have come with their shares, and gives the samples of all.
  absl::StatusOr<uint64_t> Meet(StepShare share, const Interrupt& interrupt);
  // Takes the step of the last meeting, on gradients times `scale`. All call it, or none.
  absl::Status Step(float scale, const Interrupt& interrupt);
  // Waits until all have come, and writes the rows back.
  absl::Status End(const Interrupt& interrupt);

 private:
  enum class Intent : uint64_t { kLookup, kRest, kStep, kEnd };

  // What a trainer says in a round.
  struct Call {
    Intent intent;
    Missing missing = Missing::kInitialValue;
    uint64_t samples = 0;
    std::vector<double> rates;
    std::vector<PassRanks::Numbers> counts;  // [table][owner]
  };

  explicit PassCache(PassRanks& ranks) : ranks_(ranks) {}

  Call Blank(Intent intent);
  // Sets `calls_`, and serves the lookups among them. Gives the weights of `wanted`.
  absl::StatusOr<DeviceArray<float>> Round(const Call& own, size_t table, const Indexes& wanted,
                                           const Interrupt& interrupt);
  // Takes part in rounds until no one looks up. But for a rest, it also waits until no one rests,
  // and fails unless all then have this intent.
  absl::Status AwaitAll(const Call& own, const Interrupt& interrupt);
  // Of the calls with this intent. Nothing if they name no row.
  std::optional<SpreadTable::Traffic> TrafficOf(size_t table, Intent intent) const;

  PassRanks& ranks_;
  std::deque<SpreadTable> sparse_;
  std::deque<CopiedTable> dense_;
  std::unique_ptr<RowLoan> loan_;
  std::vector<Call> calls_;
  std::vector<RowSums> sums_;
};

}  // namespace parashard
