#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "gpu/pass/distinct_rows.h"
#include "gpu/ranks/exchange.h"
#include "gpu/table/lookup.h"

namespace parashard {

// Some features that are looked up together.
struct Lookups {
  std::vector<Lookup> each;
  // With several trainers: their distinct rows, and where each lookup's ids are among its table's.
  DistinctRows distinct;
  std::vector<uint32_t> first_places;
};

// What a trainer reports about a step, besides its gradients.
struct StepContribution {
  std::vector<double> rates;  // Learning rates by sparse table, or empty. Trainer 0's apply.
  uint64_t samples = 0;
  bool lacks_memory = false;  // It ran out of memory while it computed its batch.
  bool can_repeat = false;    // It can compute its batch again.
};

// What all trainers learn from AgreeOnStep.
struct StepAgreement {
  uint64_t samples = 0;  // Of all.
  // If a trainer lacks memory, there is no step, and all must call WriteBack.
  bool lacks_memory = false;
  bool can_repeat = false;  // Whether all can.
};

// The GPU embedding cache of a pass: lookups and optimizer steps on rows that are sharded over the
// trainers' devices. They use no server. The number of launches and waits depends on neither the
// features nor the tables, up to kMaxBodies.
//
// Trainers communicate in rounds. A round is an all-gather of what each trainer wants to do, and
// then an all-to-all that serves any lookups. Between two steps, trainers may therefore look up
// different tables, in any number and order.
//
// A ResourceExhausted error means that a device is out of memory, and leaves the cache as it was.
// Not thread-safe.
class PassCache {
 public:
  // Whether Prepare verifies that a server would accept the gradients, and checks the lookups so
  // far. For a single trainer, that is a step's only wait.
  enum class Checks { kAll, kIfFree };

  PassCache(PassRanks& ranks, PassRows rows);

  const Device& device() const { return ranks_.device(); }
  const ReplicatedTable& dense(size_t index) const { return rows_.dense[index]; }

  // These need no other trainer, and their errors change nothing.

  absl::StatusOr<Lookups> Locate(std::span<const Feature> features);
  // Waits for the lookups so far, and fails if one had an id that is no key, which is a NotFound
  // error, or wrong offsets.
  absl::Status CheckLookups();
  // Keeps the faults of the lookups so far for TakeDeferred, so that later lookups can be checked
  // apart from them.
  void DeferFaults();
  absl::Status TakeDeferred() { return std::exchange(deferred_, absl::OkStatus()); }
  // Sorts the next step's ids. `lists` are of sparse tables, with indexes as Locate gives them.
  // `dense_gradients` has an array for each dense table, or none; Step is the first to read them.
  absl::Status Prepare(std::vector<IdList> lists, std::vector<DeviceArray<float>> dense_gradients,
                       Checks checks);

  // The methods below involve the other trainers. After any error but ResourceExhausted, the cache
  // is unusable.

  // Sets the lookups' rows, which are valid until the next step, and pools them.
  absl::Status Fetch(Lookups& lookups, OnMissing missing, const Interrupt& interrupt);
  // Serves the other trainers' lookups until they have no more.
  absl::Status ServeLookups(const Interrupt& interrupt);
  // A barrier at which the trainers agree whether to take the step that they have prepared, if any.
  // A single trainer need not call it.
  absl::StatusOr<StepAgreement> AgreeOnStep(const StepContribution& contribution,
                                            const Interrupt& interrupt);
  // Starts to send the gradients to their owners, so that the device can compute meanwhile. It is
  // optional, and Step must follow before any other collective of the devices.
  absl::Status Send();
  // Takes the agreed step, on the gradients times their scale. All trainers call it, or none.
  absl::Status Step(float sparse_scale, float dense_scale, const Interrupt& interrupt);
  // Discards a prepared step.
  void DropStep() { step_ = {}; }
  // Waits until all trainers have called it, and writes the rows back to the servers.
  absl::StatusOr<WrittenBackRows> End(const Interrupt& interrupt);
  // Writes the rows back directly after AgreeOnStep.
  absl::StatusOr<WrittenBackRows> WriteBack(const Interrupt& interrupt) const {
    return rows_.lease->WriteBack(interrupt);
  }

 private:
  struct PendingStep {
    std::vector<DeviceArray<float>> dense_gradients;
    DistinctRows distinct;
    std::unique_ptr<Exchange> exchange;
    bool is_sent = false;
    // Of what this trainer's rows get. With several trainers, it is sorted only in Step.
    std::optional<Grouping> grouping;
  };

  bool is_alone() const { return ranks_.count() == 1; }
  RoundRequest EmptyCall(RoundRequest::Intent intent) const;
  // Runs one round, and serves the lookups in it. `own` are this trainer's lookups, or null.
  absl::StatusOr<Round> RunRound(const RoundRequest& call, Lookups* own,
                                 const Interrupt& interrupt);
  absl::Status Serve(const RowTraffic& traffic, OnMissing missing, Lookups* own,
                     const Interrupt& interrupt);
  // Runs rounds until no trainer looks up. Unless this trainer is in ServeLookups, it also waits
  // until no other trainer is.
  absl::StatusOr<Round> AwaitAll(const RoundRequest& own, const Interrupt& interrupt);
  // The sparse tables, with the keys that this trainer uses.
  std::vector<Grouping::Table> UsedTables() const;
  // Groups `lists` of the rows that it owns, and the pending dense gradients.
  Grouping GroupOwned(std::vector<IdList> lists, Checks checks) const;
  absl::Status PrepareAlone(std::vector<IdList> lists, Checks checks);
  absl::Status PrepareToSend(std::vector<IdList> lists);
  void PrepareToReceive(const std::optional<RowTraffic>& traffic);

  PassRanks& ranks_;
  PassRows rows_;
  std::vector<Lookup::Table> lookup_tables_;
  std::vector<double> rates_;
  bool has_unchecked_lookups_ = false;
  absl::Status deferred_;
  PendingStep step_;
};

}  // namespace parashard
