#pragma once

#include <memory>
#include <vector>

#include "communicator/client/pass_client.h"
#include "gpu/cached_table.h"
#include "gpu/pass_ranks.h"

namespace parashard {

// The servers' rows while they are on the devices. If this ends before Return is called, the
// servers have what they lent. All trainers make the same calls.
class RowLoan {
 public:
  // Leases the tables and fills their rows. They must outlive the loan.
  static absl::StatusOr<std::unique_ptr<RowLoan>> Take(PassRanks& ranks, TableClient& client,
                                                       std::vector<CachedTable*> tables,
                                                       const Interrupt& interrupt);

  // Of a dense table, only trainer 0's rows go back.
  absl::Status Return(const Interrupt& interrupt);

 private:
  RowLoan(PassRanks& ranks, TableClient& client, uint64_t id, std::vector<CachedTable*> tables)
      : ranks_(ranks), client_(client, id), tables_(std::move(tables)) {}

  bool is_holder() const { return ranks_.rank() == 0; }
  absl::Status FetchAll(const Interrupt& interrupt);
  absl::Status WriteAll();

  PassRanks& ranks_;
  PassClient client_;
  const std::vector<CachedTable*> tables_;
};

}  // namespace parashard
