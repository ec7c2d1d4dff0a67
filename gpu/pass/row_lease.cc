#include "gpu/pass/row_lease.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr size_t kBatchBytes = 32 << 20;

// The keys are in the order of their shards. So that all servers and all their threads work at
// once, they are cut into this many stripes, and each batch takes its share of every stripe.
constexpr size_t kMostStripes = 256;

size_t RowsPerBatch(const CachedTable& table) {
  return std::min(table.size(), kBatchBytes / (table.whole_row_size() * sizeof(float)));
}

// The indexes of the table's rows, but for the ascending `left_out`.
std::vector<uint32_t> AllBut(const CachedTable& table, std::span<const uint32_t> left_out = {}) {
  std::vector<uint32_t> indexes;
  indexes.reserve(table.size() - left_out.size());
  std::ranges::set_difference(std::views::iota(0U, static_cast<uint32_t>(table.size())), left_out,
                              std::back_inserter(indexes));
  return indexes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowLease>> RowLease::Acquire(PassRanks& ranks, TableClient& client,
                                                            std::vector<CachedTable> tables,
                                                            uint64_t earlier_id,
                                                            std::span<const KeptRows> kept,
                                                            const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(const auto ids, ranks.Gather({UniqueId()}, interrupt));
  std::unique_ptr<RowLease> lease(new RowLease(ranks, client, ids[0][0], std::move(tables)));
  PS_RETURN_IF_ERROR(ranks.Agree(lease->AllocateStaging(), interrupt));
  absl::StatusOr<bool> is_unchanged = false;
  if (lease->is_holder()) is_unchanged = lease->Lease(earlier_id, interrupt);
  PS_RETURN_IF_ERROR(lease->Agree(is_unchanged.status(), interrupt));
  PS_ASSIGN_OR_RETURN(const auto said, ranks.Gather({*is_unchanged ? earlier_id : 0}, interrupt));
  if (said[0][0] != earlier_id) kept = {};
  absl::Status filled;
  const KeptRows none;
  for (size_t table = 0; table < lease->tables_.size() && filled.ok(); ++table) {
    filled =
        lease->Fill(lease->tables_[table], table < kept.size() ? kept[table] : none, interrupt);
  }
  PS_RETURN_IF_ERROR(lease->Agree(filled, interrupt));
  return lease;
}

absl::Status RowLease::Agree(const absl::Status& own, const Interrupt& interrupt) {
  return ranks_.Agree(absl::IsResourceExhausted(own) ? Refused(own.message()) : own, interrupt);
}

absl::Status RowLease::AllocateStaging() {
  size_t rows = 0;
  size_t floats = 0;
  for (const CachedTable& table : tables_) {
    rows = std::max(rows, RowsPerBatch(table));
    floats = std::max(floats, RowsPerBatch(table) * table.whole_row_size());
  }
  const Device& device = ranks_.device();
  faults_ = device.AllocatePinned<kernels::Faults>(tables_.size());
  staged_indexes_ = device.AllocatePinned<uint32_t>(rows);
  staged_rows_ = device.AllocatePinned<float>(floats);
  return device.Recover();
}

// Returns whether the servers have the rows that the earlier pass left them.
absl::StatusOr<bool> RowLease::Lease(uint64_t earlier_id, const Interrupt& interrupt) {
  std::vector<TableSpec> specs;
  specs.reserve(tables_.size());
  for (const CachedTable& table : tables_) specs.push_back(table.spec());
  PS_RETURN_IF_ERROR(client_.Lease(specs, interrupt));
  return client_.IsUnchangedSince(earlier_id, interrupt);
}

template <typename Move>
absl::Status RowLease::ForEachBatch(const CachedTable& table, std::span<const uint32_t> indexes,
                                    Move move) {
  PS_RETURN_IF_ERROR(ranks_.device().status());
  if (indexes.empty()) return absl::OkStatus();
  const size_t stripes = std::min(kMostStripes, RowsPerBatch(table));
  const size_t stripe_size = (indexes.size() - 1) / stripes + 1;
  const size_t share =
      indexes.size() <= RowsPerBatch(table) ? stripe_size : RowsPerBatch(table) / stripes;
  std::vector<Key> keys;
  for (size_t first = 0; first < stripe_size; first += share) {
    keys.clear();
    for (size_t stripe = 0; stripe < indexes.size(); stripe += stripe_size) {
      const size_t end = std::min(stripe + std::min(first + share, stripe_size), indexes.size());
      for (size_t place = stripe + first; place < end; ++place) {
        staged_indexes_.data()[keys.size()] = indexes[place];
        keys.push_back(table.keys()[indexes[place]]);
      }
    }
    PS_RETURN_IF_ERROR(move(keys, staged_indexes_.Slice(0, keys.size()),
                            staged_rows_.Slice(0, keys.size() * table.whole_row_size())));
  }
  return absl::OkStatus();
}

absl::Status RowLease::Fill(const CachedTable& table, const KeptRows& kept,
                            const Interrupt& interrupt) {
  table.Import(kept.whole_rows, kept.uploaded_indexes);
  return ForEachBatch(
      table, AllBut(table, kept.indexes),
      [&](std::span<const Key> keys, const Indexes& indexes, const DeviceArray<float>& rows) {
        PS_RETURN_IF_ERROR(client_.Fetch(table.spec(), keys, rows.buffer().As<float>(), interrupt));
        table.Import(rows, indexes);
        return ranks_.device().Wait();
      });
}

absl::Status RowLease::CheckRows() {
  for (size_t table = 0; table < tables_.size(); ++table) {
    tables_[table].CheckRows(faults_.data() + table);
  }
  PS_RETURN_IF_ERROR(ranks_.device().Wait());
  for (size_t table = 0; table < tables_.size(); ++table) {
    const uint64_t fault = faults_.data()[table].bad_row;
    if (fault == 0) continue;
    return absl::OutOfRangeError(absl::StrCat(
        "table ", Quoted(tables_[table].spec().name), ": the row of key ",
        tables_[table].keys()[kernels::Pair::Of(fault).first], " is no longer finite"));
  }
  return absl::OkStatus();
}

absl::Status RowLease::WriteAll() {
  for (const CachedTable& table : tables_) {
    if (table.spec().is_dense() && !is_holder()) continue;
    PS_RETURN_IF_ERROR(ForEachBatch(
        table, AllBut(table),
        [&](std::span<const Key> keys, const Indexes& indexes, const DeviceArray<float>& rows) {
          table.Export(indexes, rows);
          PS_RETURN_IF_ERROR(ranks_.device().Wait());
          return client_.WriteBack(table.spec(), keys, rows.buffer().As<float>());
        }));
  }
  return absl::OkStatus();
}

absl::StatusOr<WrittenBackRows> RowLease::WriteBack(const Interrupt& interrupt) {
  // A row that a server would refuse must not be found halfway.
  PS_RETURN_IF_ERROR(Agree(CheckRows(), interrupt));
  // An interrupt would now leave the tables incomplete.
  const absl::Status nothing;
  PS_RETURN_IF_ERROR(Agree(is_holder() ? client_.BeginWriteBack() : nothing, nullptr));
  PS_RETURN_IF_ERROR(Agree(WriteAll(), nullptr));
  PS_RETURN_IF_ERROR(Agree(is_holder() ? client_.End() : nothing, nullptr));
  WrittenBackRows written_back{id_};
  std::ranges::copy_if(tables_, std::back_inserter(written_back.tables),
                       [](const CachedTable& table) { return !table.spec().is_dense(); });
  return written_back;
}

}  // namespace parashard
