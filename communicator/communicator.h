#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "communicator/client/table_client.h"
#include "communicator/step_meter.h"
#include "table/parameters.h"

namespace parashard {

struct CommunicatorOptions {
  OnMissing missing = OnMissing::kInitialValue;

  // The trainers that step together. Needed for aggregated steps, and for `max_staleness`.
  std::optional<StepGroup> group;
  // Bounded staleness: the rows of step t hold every active trainer's steps before t -
  // max_staleness. If it is unset, it is 0 in a sync group, and there is no limit otherwise.
  std::optional<uint64_t> max_staleness;
  // With `max_staleness`: this many steps at the start have a staleness of 0.
  uint64_t warm_up_steps = 0;

  // Async: updates that wait for a push to be answered are merged into the next one.
  // Update blocks while this many, or 256 MiB of them, wait.
  size_t queue_steps = 16;
  size_t most_merged = 16;
  size_t pushes_in_flight = 2;

  // For a loop that calls Request, Take or Flush soon after each Update. A push may wait for that
  // call, and then travels with the pull, which halves the servers' wake-ups.
  bool joins_push_and_pull = false;
};

// A trainer's Parameters in sync and async mode: the rows are on the servers, and a background
// thread routes and sends pulls and pushes in the order they were asked for, so that they overlap
// the model's computation. Dense tables get the mean gradient, sparse ones the sum.
//
// Updates wait in a bounded queue, where several can be merged into one push. That queue limits how
// many steps the training loop runs ahead of all the servers. It holds what is not yet sent,
// whereas a session's SendWindow bounds what is in flight to one server.
//
// Call from one thread. After a push has failed, every call returns its error.
class Communicator final : public Parameters {
 public:
  // `client` must outlive the communicator, and hold `tables`.
  static absl::StatusOr<std::unique_ptr<Communicator>> Start(TableClient& client,
                                                             std::vector<TableSpec> tables,
                                                             CommunicatorOptions options);
  // Updates that Flush did not wait for may be dropped.
  ~Communicator() override;

  absl::Status Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) override;
  absl::Status RequestPlanned(std::shared_ptr<const BatchKeys> keys, const KeyPlans& plans,
                              uint64_t step) override;
  absl::StatusOr<BatchRows> Take(const Interrupt& interrupt) override;
  absl::Status Update(BatchUpdate update, const Interrupt& interrupt) override;
  absl::Status Flush(const Interrupt& interrupt) override;
  absl::Status Finish() override;

 private:
  struct Lookup {
    std::shared_ptr<const BatchKeys> keys;
    KeyPlans plans;
    uint64_t step;
    std::shared_ptr<PendingPull> pull;
  };

  struct Step {
    BatchUpdate update;
    std::shared_ptr<PendingPull> pull;  // Of the same keys, or null.
    size_t bytes;
  };

  // Shared with the callbacks of pushes, which may outlive the communicator.
  struct State {
    // Needs the mutex. Does nothing if `status` is OK.
    void Fail(const absl::Status& status);

    std::mutex mutex;
    std::condition_variable changed;   // For the caller's thread.
    std::condition_variable has_work;  // For the background thread.
    absl::Status failure;
    bool stopping = false;
    std::deque<Lookup> requested;
    std::deque<Lookup> pulling;
    std::vector<std::weak_ptr<PendingPull>> sent;  // Also those that Take is waiting for.
    std::deque<Step> queued;
    size_t queued_bytes = 0;
    size_t pushes_in_flight = 0;
    uint64_t unapplied_steps = 0;
  };

  Communicator(TableClient& client, std::vector<TableSpec> tables, CommunicatorOptions options);
  void Run();
  // These send what is next in its queue. They let go of the state's `lock` meanwhile.
  void SendNextPush(std::unique_lock<std::mutex>& lock);
  void SendNextPull(std::unique_lock<std::mutex>& lock);
  absl::Status SendPull(Lookup lookup);
  absl::Status SendPush(const std::vector<Step>& steps);

  TableClient& client_;
  const std::vector<TableSpec> tables_;
  const CommunicatorOptions options_;
  const StepMeter meter_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
  size_t untaken_ = 0;  // Used only by the caller's thread.
  Lookup taken_;        // Used only by the caller's thread.
  std::jthread thread_;
};

}  // namespace parashard
