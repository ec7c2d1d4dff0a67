#pragma once

#include <memory>
#include <span>
#include <vector>

#include "communicator/client/gpu_pass_client.h"
#include "gpu/ranks/pass_ranks.h"
#include "gpu/table/kept_rows.h"

namespace parashard {

// The servers' rows while they are on the devices. If this ends before Return is called, the
// servers have what they lent. All trainers make the same calls.
//
// Rows travel through pinned memory, which the kernels read and write, so neither way needs any of
// the device's. No error of the servers is ResourceExhausted, as that stands for a device's memory.
class RowLease {
 public:
  // Leases the tables and fills their rows. `kept` are for the first tables, and from the pass
  // `earlier_id`. They are used if the servers still have the same, and only the rest is fetched.
  static absl::StatusOr<std::unique_ptr<RowLease>> Take(PassRanks& ranks, TableClient& client,
                                                        std::vector<CachedTable> tables,
                                                        uint64_t earlier_id,
                                                        std::span<const KeptRows> kept,
                                                        const Interrupt& interrupt);

  // Of a dense table, only trainer 0's rows go back.
  absl::StatusOr<ReturnedRows> Return(const Interrupt& interrupt);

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
