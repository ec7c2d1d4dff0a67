#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/status.h"
#include "table/lifecycle/shrink_rule.h"
#include "table/on_conflict.h"
#include "table/on_missing.h"
#include "table/row_initializer.h"
#include "table/rows/change_history.h"
#include "table/rows/tiers.h"
#include "table/spec.h"

namespace parashard {

// How many entries a table has, in both tiers together.
struct EntryCounts {
  bool operator==(const EntryCounts&) const = default;

  uint64_t rows = 0;
  uint64_t candidates = 0;
};

// Gradients for a batch of keys.
struct Gradients {
  std::span<const float> values;   // [keys, dim]
  float scale = 1;                 // Multiplies the values.
  std::span<const Counts> counts;  // For each key, or empty for one show each.
  bool are_weight_deltas = false;  // The values are added to the weights, bypassing the optimizer.
  uint64_t rounding_seed = 0;      // See table/lifecycle/counting.h.
};

// What a table knows of a key, apart from its weights and its optimizer's state.
struct KeyStats {
  Counts counts;
  bool has_row = false;
};

// The rows of one embedding table, or dense table, in a range of logical shards.
//
// Calls that take keys see only what is in memory, so with a cold store, call tiers().PageIn first.
// Inputs are trusted: call CheckValues and CheckCapacity first. Not thread-safe.
class Table {
 public:
  // The most that the index takes for each entry, over time.
  static constexpr size_t kIndexBytes = 12;

  // `spec` must be valid. `cold` may be null.
  explicit Table(TableSpec spec, std::unique_ptr<ColdStore> cold = nullptr,
                 const StoreOptions& options = {});

  // Writes the weights of `keys` to `weights`, shaped [keys.size(), dim]. Creates nothing.
  // `found`, unless empty, gets where each key's row is. `hints`, unless empty, is what an earlier
  // call found for the same keys since entries last moved, and saves their lookup.
  void Pull(std::span<const Key> keys, OnMissing on_missing, std::span<float> weights,
            std::span<RowId> found = {}, std::span<const RowId> hints = {}) const;

  // For each key in turn: adds to its counts, creates its row if admission allows, and takes an
  // optimizer step if it has one.
  void Push(std::span<const Key> keys, const Gradients& gradients,
            std::span<const RowId> hints = {});

  // Creates the absent rows with `weights`, shaped [keys.size(), dim], whatever admission says.
  // A row that is overwritten keeps its counts and its optimizer's state.
  void Insert(std::span<const Key> keys, std::span<const float> weights, OnConflict on_conflict);

  // Writes each key's stats, and its weights and optimizer state at every `stride` floats of
  // `values`. A key with no row gets the values that it would start with. Creates nothing.
  void Read(std::span<const Key> keys, std::span<float> values, size_t stride,
            std::span<KeyStats> stats, std::span<const RowId> hints = {}) const;

  // The inverse of Read. It ignores admission, and dates the entries as a push would. If a key's
  // stats have no row, only its counts are set: it keeps any row that it has, and otherwise is a
  // candidate, which tiers() must expect.
  void Write(std::span<const Key> keys, std::span<const float> values, size_t stride,
             std::span<const KeyStats> stats, std::span<const RowId> hints = {});

  // The row or candidate of `key`, or null.
  const Entry* Find(Key key) const;

  // Adds a stored row or candidate as it is. Its key must not be in memory.
  void Import(const Entry& entry);

  // Applies `rule` to the rows and candidates in `shards`, and returns the number of rows deleted.
  // An error of the cold store leaves the work half done.
  absl::StatusOr<uint64_t> Shrink(const ShrinkRule& rule, ShardRange shards = {});

  // Deletes the rows and candidates of the keys that match, on the same terms as Shrink.
  absl::Status DeleteIf(absl::FunctionRef<bool(Key)> should_delete, ShardRange shards);

  // The first `limit` keys of rows and candidates whose hashes are at least `first_hash`, in the
  // order of their hashes.
  absl::StatusOr<std::vector<Key>> ListKeys(uint64_t first_hash, size_t limit) const;

  // Sets the seed of the initial values.
  void SetSeed(uint64_t seed);

  // Takes the learning rate and the admission of `spec`.
  void Tune(const TableSpec& spec);
  // The day that pushes record, and that Shrink counts from.
  void set_today(Day day) { today_ = day; }

  // Fails if the table is near the most rows that it can address.
  absl::Status CheckCapacity() const;

  EntryCounts entry_counts() const { return {row_count_, candidate_count_}; }
  // For a table whose cold store holds entries from the start.
  void set_entry_counts(const EntryCounts& counts);

  uint64_t bytes() const;
  // The most by which one more entry in memory adds to bytes(), over time.
  size_t bytes_per_row() const;

  const TableSpec& spec() const { return spec_; }
  ChangeHistory& history() { return history_; }
  Tiers& tiers() { return tiers_; }

 private:
  void RecordUse(Entry& entry, Counts more, uint64_t rounding_seed = 0) const;
  // Counts a push for a key with no row, and gives its new row if that admits it.
  Entry* Admit(Key key, Counts more, uint64_t rounding_seed);
  RowId FindCandidate(Key key) const;
  // Takes an entry that a sweep is about to delete out of the counts, and notes it for the next
  // delta.
  Tiers::Edit NoteDeletion(const Entry& entry);
  // The candidate `id`, ready to change, or a new one if that is kNoRow.
  Entry& TouchCandidate(Key key, RowId id);
  // The row's weights are unset. It takes over the counts of `candidate`, unless that is kNoRow.
  Entry& AddRow(Key key, RowId candidate);

  TableSpec spec_;
  RowInitializer initializer_;
  Day today_ = 0;
  ChangeHistory history_;
  Tiers tiers_;
  uint64_t row_count_ = 0;
  uint64_t candidate_count_ = 0;
};

}  // namespace parashard
