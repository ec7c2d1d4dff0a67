#pragma once

#include <memory>
#include <span>
#include <vector>

#include "communicator/client/gpu_pass_client.h"
#include "gpu/ranks/pass_ranks.h"
#include "gpu/table/kept_rows.h"

namespace parashard {

// An exclusive lease on tables, held while their rows are on the trainers' devices. If the lease is
// destroyed before WriteBack, the servers keep the rows as they were. All trainers make the same
// calls.
//
// Rows travel through pinned memory, which the kernels read and write directly, so neither
// direction needs device memory. No server error is returned as ResourceExhausted, because that
// code means that a device is out of memory.
class RowLease {
 public:
  // Leases the tables and fetches their rows. `kept` holds rows of the first tables from the pass
  // `earlier_id`. If the servers confirm that nothing has changed since, only the other rows are
  // fetched.
  static absl::StatusOr<std::unique_ptr<RowLease>> Acquire(PassRanks& ranks, TableClient& client,
                                                           std::vector<CachedTable> tables,
                                                           uint64_t earlier_id,
                                                           std::span<const KeptRows> kept,
                                                           const Interrupt& interrupt);

  // Writes the rows to the servers and ends the lease. Only trainer 0 writes a dense table.
  absl::StatusOr<WrittenBackRows> WriteBack(const Interrupt& interrupt);

 private:
  RowLease(PassRanks& ranks, TableClient& client, uint64_t id, std::vector<CachedTable> tables)
      : ranks_(ranks), id_(id), client_(client, id), tables_(std::move(tables)) {}

  bool is_holder() const { return ranks_.rank() == 0; }
  absl::Status Agree(const absl::Status& own, const Interrupt& interrupt);
  absl::Status AllocateStaging();
  absl::StatusOr<bool> Lease(uint64_t earlier_id, const Interrupt& interrupt);
  // Calls `move(keys, their indexes, their whole rows)` on as many of `indexes` at a time as fit
  // the pinned memory. `move` must leave no work on it under way.
  template <typename Move>
  absl::Status ForEachBatch(const CachedTable& table, std::span<const uint32_t> indexes, Move move);
  absl::Status Fill(const CachedTable& table, const KeptRows& kept, const Interrupt& interrupt);
  absl::Status CheckRows();
  absl::Status WriteAll();

  PassRanks& ranks_;
  const uint64_t id_;
  GpuPassClient client_;
  const std::vector<CachedTable> tables_;
  DeviceArray<kernels::Faults> faults_;
  Indexes staged_indexes_;
  DeviceArray<float> staged_rows_;
};

}  // namespace parashard
