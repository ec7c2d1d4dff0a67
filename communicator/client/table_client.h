#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/completion.h"
#include "communicator/client/pending_pull.h"
#include "communicator/client/protocol.h"
#include "communicator/client/routing.h"
#include "communicator/client/server_source.h"
#include "communicator/transport/runtime.h"
#include "table/lifecycle/shrink_rule.h"
#include "table/on_conflict.h"
#include "table/on_missing.h"
#include "table/values.h"

namespace parashard {

class Servers;

struct TableClientOptions {
  // Larger arrays travel in several frames.
  size_t frame_bytes = 256 << 10;
  // The SendWindow for one server: the most bytes of unanswered changes, unless a single change is
  // larger.
  size_t window_bytes = 64 << 20;
  // A pull of more rows than this from one server is made in several requests.
  size_t pull_bytes = 4 << 20;
};

// Trainers whose steps the servers count.
struct StepGroup {
  uint64_t id = 0;  // Not 0, and not reused.
  uint32_t rank = 0;
  uint32_t trainer_count = 1;
  // The servers sum one push from each trainer, in rank order, and apply that as one step.
  bool sync = false;
  // For a sync group of an elastic job: see BeginSteps in proto/table_service.fbs.
  std::optional<uint64_t> first_step;
  uint64_t generation = 0;
};

struct PullOptions {
  OnMissing missing = OnMissing::kInitialValue;
  // With a group: waits until each of its active trainers has this many steps applied.
  uint64_t group = 0;
  uint64_t min_steps = 0;
  // Asks for each frame in a request of its own, so that some rows travel while others are looked
  // up. That costs more work in all, and suits a caller with nothing else to do meanwhile.
  bool streamed = false;
  // On followers: the id of a PublishedVersion. With 0, the pull takes one of its own.
  uint64_t version = 0;
};

struct PushOptions {
  // What the gradients of averaged tables are divided by. A sync step adds up its trainers'.
  uint64_t samples = 1;
  // With a group: the push counts as this many of the trainer's steps.
  uint64_t group = 0;
  uint64_t steps = 0;
};

struct TableGradients {
  TableKeys keys;
  std::span<const float> values;  // A row for each key given, repeats included.
  bool averaged = false;
  std::span<const Counts> counts;  // One for each key given, or empty for one show each.
  bool are_weight_deltas = false;  // Deltas that bypass the optimizer.
};

struct TableInfo {
  TableSpec spec;
  uint64_t rows = 0;
  uint64_t candidates = 0;  // Keys that are counted, but not yet admitted.
  uint64_t rows_in_memory = 0;
  Traffic traffic;
  uint32_t servers = 0;  // How many have it.
};

// The client of the parameter servers: pulls rows from sharded embedding tables, and pushes
// gradients to them. It routes each key to the server that has its shard (routing.h), over one
// Session for each server. session.h describes how a push is acknowledged, on both sides.
//
// A change is checked whole before any of it is sent, and each server applies it exactly once. The
// client connects on first use. Losing a server cancels `cancellation`; once that is cancelled,
// every call fails with its reason. Thread-safe.
class TableClient {
 public:
  TableClient(const Runtime& runtime, ServerSource servers, Cancellation& cancellation,
              TableClientOptions options = {});
  ~TableClient();

  // Waits for all servers, and watches them from then on.
  absl::Status Connect();

  // Creates the table, or attaches to it if it exists with the same specification. With
  // `takes_any_seed`, the seed of its initializer may differ.
  absl::Status CreateTable(const TableSpec& spec, bool takes_any_seed = false);
  // Gives a table the learning rate and the admission of `spec`.
  absl::Status TuneTable(const TableSpec& spec);

  // Sets the day that pushes record, and that Shrink counts back from.
  absl::Status SetDate(Day day);
  // Gives the number of rows deleted.
  absl::StatusOr<uint64_t> Shrink(const std::string& table, const ShrinkRule& rule);
  // Likewise. The servers walk each shard that has one of the keys.
  absl::StatusOr<uint64_t> DeleteRows(const std::string& table, std::span<const Key> keys);
  // Does nothing if there is no such table.
  absl::Status DropTable(const std::string& table);

  // The tables by name, with their rows on all servers. `version` is as in PullOptions.
  absl::StatusOr<std::vector<TableInfo>> Describe(const Interrupt& interrupt = nullptr,
                                                  uint64_t version = 0);

  // `weights` and `gradients` have a row for each key given. Keys may repeat; a push sums their
  // gradients and counts, and returns once they are applied.
  absl::Status Pull(const TableKeys& keys, OnMissing missing, std::span<float> weights,
                    const Interrupt& interrupt = nullptr, uint64_t version = 0);
  absl::Status Push(const TableKeys& keys, std::span<const float> gradients,
                    std::span<const Counts> counts = {});
  // Creates the rows that are absent, whatever admission says. A key that is repeated gets its last
  // row.
  absl::Status Insert(const TableSpec& spec, std::span<const Key> keys,
                      std::span<const float> weights, OnConflict on_conflict);

  // Several tables in one round trip, without waiting for it.
  absl::StatusOr<std::shared_ptr<PendingPull>> StartPull(std::vector<TableKeys> batches,
                                                         const PullOptions& options);
  // Copies the gradients. Blocks while a server's window is full. Unless this returns an
  // error, `on_done` runs once, on any thread.
  absl::StatusOr<std::shared_ptr<Completion>> StartPush(std::span<const TableGradients> batches,
                                                        const PushOptions& options,
                                                        Completion::Callback on_done = nullptr);

  absl::Status BeginSteps(const StepGroup& group);
  // The others no longer wait for this trainer. Its pushes must have been answered.
  absl::Status EndSteps(uint64_t group);

  // Stops the numbered steps of earlier generations. Gives the first step that some partition
  // lacks, or 0 if one has had none since the tables were loaded.
  absl::StatusOr<uint64_t> FenceSteps(uint64_t generation);

  // For saving, loading and GPU passes.
  Servers& servers() { return *servers_; }
  const TableClientOptions& options() const { return options_; }

 private:
  template <typename Operation>
  absl::Status ChangeAll(Operation operation);
  // Sends all servers a change that deletes rows, and returns how many it has.
  absl::StatusOr<uint64_t> DeleteOnAll(const proto::TableRequestT& request, const Frames& arrays);
  // Returns `version`, or if that is 0 the newest that all followers hold. 0 for other servers.
  absl::StatusOr<uint64_t> ResolveVersion(uint64_t version, const Interrupt& interrupt);
  // Polls the servers that have some of `keys`.
  BusyWait WaitFor(const TableKeys& keys) const;
  std::vector<Slice> SlicesOf(size_t server, std::span<const TableKeys> batches) const;

  // Sends each server its share of `rows`, in the request that `make_request` makes of its slices.
  // A server with no share gets nothing, unless `to_all`.
  template <typename MakeRequest>
  absl::StatusOr<std::shared_ptr<Completion>> SendRows(std::span<const TableGradients> rows,
                                                       bool is_push, bool to_all,
                                                       MakeRequest make_request,
                                                       Completion::Callback on_done);

  const TableClientOptions options_;
  // These seed the rounding of large counts. A group's steps must give the same bits in every run.
  // Other pushes start anywhere, so that short-lived clients do not all repeat the same draws.
  std::atomic<uint64_t> steps_pushed_{0};
  std::atomic<uint64_t> other_pushes_;
  const std::unique_ptr<Servers> servers_;
};

}  // namespace parashard
