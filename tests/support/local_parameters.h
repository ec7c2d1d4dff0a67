#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "table/parameters.h"
#include "table/table.h"

namespace parashard {

// Parameters in this process's own tables. Dense tables get the mean gradient, sparse ones
// the sum.
class LocalParameters final : public Parameters {
 public:
  // The tables must outlive this.
  LocalParameters(std::vector<Table*> tables, OnMissing missing)
      : tables_(std::move(tables)), missing_(missing) {}

  absl::Status Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) override;
  absl::StatusOr<BatchRows> Take(const Interrupt& interrupt) override;
  absl::Status Update(BatchUpdate update, const Interrupt& interrupt) override;
  absl::Status Flush(const Interrupt&) override { return absl::OkStatus(); }

 private:
  const std::vector<Table*> tables_;
  const OnMissing missing_;
  std::deque<std::shared_ptr<const BatchKeys>> requested_;
};

}  // namespace parashard
