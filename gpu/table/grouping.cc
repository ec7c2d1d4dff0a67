#include "gpu/table/grouping.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace parashard {
namespace {

// The quads that a table's blocks take, on all levels.
size_t BlockQuads(const kernels::Runs& runs) {
  size_t blocks = 0;
  for (uint32_t level = 1; level <= kernels::kBlockLevels; ++level) {
    blocks += runs.count >> (level * kernels::kBlockBits);
  }
  return runs.quads == 0 ? 0 : blocks * (runs.quads + 1);
}

}  // namespace

Grouping::Grouping(Device device, std::vector<Table> tables, std::vector<IdList> lists)
    : device_(std::move(device)),
      tables_(std::move(tables)),
      lists_(std::move(lists)),
      runs_(tables_.size()) {
  size_t ids = 0;
  size_t all_terms = 0;
  std::vector<size_t> term_counts(tables_.size());
  for (IdList& list : lists_) {
    if (list.indexes.size() == 0) continue;
    list.terms.first = term_counts[list.table];
    term_counts[list.table] += list.term_count;
    runs_[list.table].count += list.indexes.size();
    ++runs_[list.table].list_count;
    ids += list.indexes.size();
    all_terms += list.term_count;
  }
  CheckItems(device_, std::max(ids, all_terms));

  // Only the tables that have ids use up a range of the sort's keys.
  uint64_t row_end = 0;
  size_t id_end = 0;
  size_t list_end = 0;
  size_t block_quads = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    kernels::Runs& runs = runs_[table];
    runs.first_row = row_end;
    runs.row_count = tables_[table].rows;
    runs.quads = kernels::QuadsOf(tables_[table].dim);
    first_ids_.push_back(std::exchange(id_end, id_end + runs.count));
    first_lists_.push_back(std::exchange(list_end, list_end + runs.list_count));
    if (runs.count > 0) row_end += runs.row_count + 1;
    block_quads += BlockQuads(runs);
  }
  if (ids == 0) return;
  bits_ = std::max<int>(std::bit_width(row_end - 1), 1);

  for (Indexes* array : {&rows_, &numbers_, &sorted_rows_, &sorted_numbers_}) {
    *array = device_.Allocate<uint32_t>(ids);
  }
  terms_ = device_.Allocate<kernels::Terms>(list_end);
  blocks_ = device_.Allocate<kernels::Quad>(block_quads);
  size_t scratch_bytes = 0;
  if (!device_.ShouldRun(ids)) return;
  device_.Check(device_.backend().SortPairs(nullptr, scratch_bytes, nullptr, nullptr, ids, bits_,
                                            nullptr, nullptr));
  scratch_ = device_.Allocate<char>(scratch_bytes);

  kernels::Quad* blocks = blocks_.data();
  for (size_t table = 0; table < tables_.size(); ++table) {
    kernels::Runs& runs = runs_[table];
    runs.rows = sorted_rows_.data() + first_ids_[table];
    runs.numbers = sorted_numbers_.data() + first_ids_[table];
    runs.lists = terms_.data() + first_lists_[table];
    runs.blocks = std::exchange(blocks, blocks + BlockQuads(runs));
  }
}

void Grouping::List() const {
  if (!device_.ShouldRun(rows_.size())) return;
  Bodies<kernels::ListIds> bodies(device_);
  std::vector<size_t> next_ids = first_ids_;
  std::vector<size_t> next_lists = first_lists_;
  for (const IdList& list : lists_) {
    if (list.indexes.size() == 0) continue;
    const Table& table = tables_[list.table];
    const kernels::Runs& runs = runs_[list.table];
    size_t& first = next_ids[list.table];
    // The half is a margin for rounding.
    bodies.Add(list.indexes.size(), 1,
               {.indexes = list.indexes.data(),
                .terms = list.terms,
                .first_row = runs.first_row,
                .row_count = runs.row_count,
                .peak = table.faults != nullptr ? list.peak : nullptr,
                .largest_term = table.largest / 2 / runs.count,
                .rows = rows_.data() + first,
                .numbers = numbers_.data() + first,
                .kept_terms = terms_.data() + next_lists[list.table]++,
                .faults = table.faults});
    first += list.indexes.size();
  }
  bodies.Launch();
}

void Grouping::Sort() const {
  if (!device_.ShouldRun(rows_.size())) return;
  size_t bytes = scratch_.size();
  device_.CheckLaunch(device_.backend().SortPairs(scratch_.data(), bytes, rows_.data(),
                                                  numbers_.data(), rows_.size(), bits_,
                                                  sorted_rows_.data(), sorted_numbers_.data()));
}

// Each level has its launch even if it has no whole block, so their number depends on nothing.
void Grouping::SumBlocks() const {
  for (uint32_t level = 1; level <= kernels::kBlockLevels; ++level) {
    Bodies<kernels::SumBlocks> bodies(device_);
    for (const kernels::Runs& runs : runs_) {
      if (runs.count == 0) continue;
      bodies.Add(((runs.count - 1) >> (level * kernels::kBlockBits)) + 1, runs.quads,
                 {runs, level});
    }
    bodies.Launch();
  }
}

void Grouping::NumberRuns() {
  const size_t ids = rows_.size();
  if (!device_.ShouldRun(ids)) return;
  // The sort is done with its input.
  const Indexes& marks = rows_;
  marks_so_far_ = numbers_;
  Bodies<kernels::MarkRuns> bodies(device_);
  for (size_t table = 0; table < runs_.size(); ++table) {
    bodies.Add(runs_[table].count, 1, {runs_[table], marks.data() + first_ids_[table]});
  }
  bodies.Launch();
  Backend& backend = device_.backend();
  size_t bytes = 0;
  device_.Check(backend.InclusiveSum(nullptr, bytes, nullptr, ids, nullptr));
  const auto scratch = device_.Allocate<char>(bytes);
  if (!device_.ShouldRun(ids)) return;
  device_.CheckLaunch(
      backend.InclusiveSum(scratch.data(), bytes, marks.data(), ids, marks_so_far_.data()));
}

}  // namespace parashard
