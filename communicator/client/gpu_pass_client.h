#pragma once

#include <cstdint>
#include <span>

#include "communicator/client/table_client.h"

namespace parashard {

// One trainer's client for one GPU pass: it fetches whole rows, optimizer state included, and
// writes them back at the end. The pass holds an exclusive write lease on its tables meanwhile. Not
// thread-safe.
class GpuPassClient {
 public:
  // `pass_id` is random, not 0, and the same on all trainers. With 0 there is no pass: Fetch and
  // WriteBack then need no lease, and are all that may be called.
  GpuPassClient(TableClient& client, uint64_t pass_id);
  // Gives the lease up, if this holds it and End has not succeeded. That takes a short time at
  // most, even if servers are gone or the client is cancelled.
  ~GpuPassClient();

  GpuPassClient(const GpuPassClient&) = delete;
  GpuPassClient& operator=(const GpuPassClient&) = delete;

  // One trainer, the lease's holder, calls these three in turn.
  //
  // The servers' tables must be as specified, except for their learning rates. If another pass has
  // leased one, this waits a little longer than the peer time-out, since its holder may have just
  // died. A failure leaves no table leased. With no tables, the pass needs no server.
  absl::Status Lease(std::span<const TableSpec> tables, const Interrupt& interrupt);
  // From here to End, losing the holder leaves the servers' tables incomplete until a load. A
  // failure ends the lease.
  absl::Status BeginWriteBack();
  // Every trainer's WriteBack must have succeeded. A pass that only reads may skip BeginWriteBack.
  absl::Status End();

  // For the holder, once Lease has succeeded: whether the rows that the pass `earlier_pass_id`
  // fetched or wrote back are still those that Fetch would give, so that trainers may keep them.
  //
  // True only if, on every server, that pass was the last to lease each table of this lease, End
  // ended it, and no push, insert, shrink or load has touched those tables since. Pulls, saves,
  // SetDate and TuneTable alter nothing that Fetch gives, and leave it true. A server that was
  // restarted after the earlier pass's Lease makes it false.
  //
  // The answer is about the servers' rows. A trainer's copy equals them only if it was written back
  // after its last step, and has_changed is then cleared. So keep no rows of a pass that failed: a
  // failed BeginWriteBack also ends the lease. Servers store no weights for a key that is not
  // admitted, so a trainer must leave those as they were fetched. No two passes may share an id.
  absl::StatusOr<bool> IsUnchangedSince(uint64_t earlier_pass_id, const Interrupt& interrupt);

  // Any trainer calls these. `keys` are distinct and in ascending order of Mix(key). `rows` has a
  // whole row for each: see table/whole_row.h.
  //
  // Creates nothing.
  absl::Status Fetch(const TableSpec& spec, std::span<const Key> keys, std::span<float> rows,
                     const Interrupt& interrupt);
  // Sends the rows that have changed, and returns once they are applied.
  absl::Status WriteBack(const TableSpec& spec, std::span<const Key> keys,
                         std::span<const float> rows);

 private:
  // On all servers, or on none.
  absl::Status TryLease(std::span<const TableSpec> tables);

  TableClient& client_;
  const uint64_t pass_id_;
  bool has_no_tables_ = false;
  bool may_hold_lease_ = false;
};

}  // namespace parashard
