#include "gpu/row_loan.h"

#include <algorithm>
#include <utility>

#include "common/random.h"

namespace parashard {
namespace {

// Calls `move(keys, rows)` on runs of the table that are small enough for the host's memory.
template <typename Move>
absl::Status ForEachRun(const Device& device, const CachedTable& table, Move move) {
  constexpr size_t kRunBytes = 32 << 20;
  const size_t stride = table.stride();
  const size_t run = kRunBytes / (stride * sizeof(float));
  for (size_t first = 0; first < table.size(); first += run) {
    const size_t count = std::min(run, table.size() - first);
    PS_ASSIGN_OR_RETURN(const auto keys, device.Download(table.keys().Slice(first, count)));
    PS_RETURN_IF_ERROR(move(keys, table.rows().Slice(first * stride, count * stride)));
  }
  return device.status();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowLoan>> RowLoan::Take(PassRanks& ranks, TableClient& client,
                                                       std::vector<CachedTable*> tables,
                                                       const Interrupt& interrupt) {
  std::vector<TableSpec> specs;
  specs.reserve(tables.size());
  for (const CachedTable* table : tables) specs.push_back(table->spec());
  PS_ASSIGN_OR_RETURN(const auto ids, ranks.Gather({UniqueId()}, interrupt));
  std::unique_ptr<RowLoan> loan(new RowLoan(ranks, client, ids[0][0], std::move(tables)));
  PS_RETURN_IF_ERROR(ranks.Agree(
      loan->is_holder() ? loan->client_.Lease(specs, interrupt) : absl::OkStatus(), interrupt));
  PS_RETURN_IF_ERROR(ranks.Agree(loan->FetchAll(interrupt), interrupt));
  return loan;
}

absl::Status RowLoan::FetchAll(const Interrupt& interrupt) {
  const Device& device = ranks_.device();
  std::vector<float> fetched;
  for (const CachedTable* table : tables_) {
    PS_RETURN_IF_ERROR(
        ForEachRun(device, *table, [&](std::span<const Key> keys, const DeviceArray<float>& rows) {
          fetched.resize(rows.size());
          PS_RETURN_IF_ERROR(client_.Fetch(table->spec(), keys, fetched, interrupt));
          device.Upload<float>(fetched, rows);
          return absl::OkStatus();
        }));
  }
  return absl::OkStatus();
}

absl::Status RowLoan::WriteAll() {
  const Device& device = ranks_.device();
  for (const CachedTable* table : tables_) {
    if (table->spec().is_dense() && !is_holder()) continue;
    const auto write = [&](std::span<const Key> keys,
                           const DeviceArray<float>& rows) -> absl::Status {
      PS_ASSIGN_OR_RETURN(const std::vector<float> values, device.Download(rows));
      return client_.WriteBack(table->spec(), keys, values);
    };
    PS_RETURN_IF_ERROR(ForEachRun(device, *table, write));
  }
  return absl::OkStatus();
}

absl::Status RowLoan::Return(const Interrupt& interrupt) {
  // A row that a server would refuse must not be found halfway.
  absl::Status checked;
  for (const CachedTable* table : tables_) checked.Update(table->CheckRows());
  PS_RETURN_IF_ERROR(ranks_.Agree(checked, interrupt));
  // An interrupt would now leave the tables incomplete.
  const absl::Status nothing;
  PS_RETURN_IF_ERROR(ranks_.Agree(is_holder() ? client_.BeginWriteBack() : nothing, nullptr));
  PS_RETURN_IF_ERROR(ranks_.Agree(WriteAll(), nullptr));
  return ranks_.Agree(is_holder() ? client_.End() : nothing, nullptr);
}

}  // namespace parashard
