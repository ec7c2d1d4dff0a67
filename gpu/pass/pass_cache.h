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

// What a trainer brings to a step, besides its gradients.
struct StepShare {
  std::vector<double> rates;  // For each sparse table, or none for their own. Trainer 0's count.
  uint64_t samples = 0;
  bool lacks_memory = false;  // It could not compute its share.
  bool can_repeat = false;    // It could compute its share once more.
};

// What all trainers learn when they meet for a step.
struct Meeting {
  uint64_t samples = 0;  // Of all.
  // If a trainer lacks memory, there is no step, and all must call WriteBack.
  bool lacks_memory = false;
  bool can_repeat = false;  // Whether all can.
};

// Lookups and steps on the rows that are on the trainers' devices. They use no server. The number
// of their launches and waits depends on neither the features nor the tables, up to kMostBodies.
//
// Trainers work in rounds. In each, all say what they want, and serve each other's lookups. So they
// may look up different tables, in any number and order, between two meetings. A ResourceExhausted
// error says that a device lacks memory, and leaves the cache as it was. Not thread-safe.
class PassCache {
 public:
  // Whether Prepare makes sure that a server would take the gradients, and checks the lookups so
  // far. For a trainer that is alone, that is a step's only wait.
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

  // After any other error of the rest, the cache is of no more use.

  // Sets the lookups' rows, which are valid until the next step, and pools them.
  absl::Status Fetch(Lookups& lookups, OnMissing missing, const Interrupt& interrupt);
  // Serves the others' lookups until they have no more.
  absl::Status Rest(const Interrupt& interrupt);
  // Waits until all have come with what they have prepared, if anything. A trainer that is alone
  // need not call it.
  absl::StatusOr<Meeting> Meet(const StepShare& share, const Interrupt& interrupt);
  // Starts to send the gradients to their owners, so that the device can compute meanwhile. It is
  // optional, and Step must follow before any other collective of the devices.
  absl::Status Send();
  // Takes the step of the last meeting, on gradients times their scale. All call it, or none.
  absl::Status Step(float sparse_scale, float dense_scale, const Interrupt& interrupt);
  // Lets go of a step that has been prepared, and is not taken.
  void DropStep() { step_ = {}; }
  // Waits until all have come, and writes the rows back.
  absl::StatusOr<ReturnedRows> End(const Interrupt& interrupt);
  // Writes them back after a meeting.
  absl::StatusOr<ReturnedRows> WriteBack(const Interrupt& interrupt) const {
    return rows_.loan->Return(interrupt);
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
  Call Blank(Call::Intent intent) const;
  // Holds a round, and serves the lookups in it. `own` are this trainer's, if it has any.
  absl::StatusOr<Round> HoldRound(const Call& call, Lookups* own, const Interrupt& interrupt);
  absl::Status Serve(const RowTraffic& traffic, OnMissing missing, Lookups* own,
                     const Interrupt& interrupt);
  // Takes part in rounds until no one looks up. But for a rest, it also waits until no one rests.
  absl::StatusOr<Round> AwaitAll(const Call& own, const Interrupt& interrupt);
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
