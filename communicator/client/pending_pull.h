#pragma once

#include <span>
#include <vector>

#include "common/completion.h"
#include "communicator/client/routing.h"
#include "communicator/transport/message.h"

namespace parashard {

// The rows of a pull, as they come in from the servers.
class PendingPull {
 public:
  // `slices` holds, for each server that is asked, what it is asked for.
  PendingPull(std::vector<TableKeys> batches, std::vector<std::vector<Slice>> slices);

  // Takes the answer to slices()[request]. Each may come on any thread.
  void Receive(size_t request, absl::StatusOr<Message> reply);

  // Makes Wait give `error`, unless the rows have all come.
  void Abandon(const absl::Status& error) { received_.FinishPart(error); }

  // Waits for all servers.
  absl::Status Wait() { return received_.Wait(); }

  // After Wait has succeeded: writes a row for each of the batch's keys, in the caller's order.
  void CopyRows(size_t batch, std::span<float> weights) const;

  const std::vector<TableKeys>& batches() const { return batches_; }
  const std::vector<std::vector<Slice>>& slices() const { return slices_; }

 private:
  const std::vector<TableKeys> batches_;
  const std::vector<std::vector<Slice>> slices_;
  std::vector<size_t> dims_;  // A late reply may find the specifications gone.
  std::vector<Frames> replies_;
  Completion received_;
};

}  // namespace parashard
