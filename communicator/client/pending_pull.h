#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "communicator/client/routing.h"
#include "communicator/transport/busy_wait.h"
#include "communicator/transport/message.h"

namespace parashard {

// The gather half of a scatter-gather pull: collects the servers' replies, and puts their rows in
// the caller's order. Replies may arrive on any thread; one thread collects.
class PendingPull {
 public:
  // `slices` holds what each request asks for.
  PendingPull(std::vector<TableKeys> batches, std::vector<std::vector<Slice>> slices)
      : batches_(std::move(batches)), slices_(std::move(slices)) {}

  // Takes the answer to slices()[request]. Each may come on any thread.
  void Receive(size_t request, absl::StatusOr<Message> reply);

  // Makes Collect give `error`, unless the rows have all come.
  void Abandon(const absl::Status& error) { Receive(0, error); }

  // Waits for the rows, and writes them to `weights` as they come: for each batch, a row for each
  // of its keys, in the caller's order. May be called again only after an interrupt. With `busy`,
  // it spins for each reply before it sleeps.
  absl::Status Collect(const std::vector<std::span<float>>& weights,
                       const Interrupt& interrupt = nullptr, BusyWait* busy = nullptr);

  const std::vector<TableKeys>& batches() const { return batches_; }
  const std::vector<std::vector<Slice>>& slices() const { return slices_; }

 private:
  const std::vector<TableKeys> batches_;
  const std::vector<std::vector<Slice>> slices_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::pair<size_t, absl::StatusOr<Message>>> arrivals_;
};

}  // namespace parashard
