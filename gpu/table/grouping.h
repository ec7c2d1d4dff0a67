#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpu/device/launch.h"

namespace parashard {

// Some of a table's rows, with repeats, and what each adds to its row's sum.
struct IdList {
  size_t table;
  Indexes indexes;  // Below the table's number of rows, or kNoIndex.
  kernels::Terms terms;
  size_t term_count = indexes.size();
  const uint32_t* peak = nullptr;  // As kernels::KeepGradients leaves it.
  std::vector<Buffer> memory;      // What the pointers above need.
};

// Groups the ids of all tables by row, with one radix sort, so that each row's gradients can be
// summed: see gpu/kernels/runs.h.
//
// The constructor does all allocations and no work. A trainer therefore knows that it has the
// memory before it agrees to a step, and the lists' values may arrive later.
class Grouping {
 public:
  struct Table {
    size_t rows;
    uint32_t dim;  // 0 if nothing is to be summed.
    // If `faults` is set, List sets its `may_overflow` unless all sums of the lists that have a
    // peak must stay within `largest`.
    kernels::Faults* faults = nullptr;
    float largest = 0;
  };

  Grouping(Device device, std::vector<Table> tables, std::vector<IdList> lists);

  // These three are called in turn.
  void List() const;
  void Sort() const;
  void SumBlocks() const;

  // After Sort: numbers each table's runs from 0. It allocates.
  void NumberRuns();

  size_t table_count() const { return tables_.size(); }
  const kernels::Runs& runs(size_t table) const { return runs_[table]; }
  kernels::RunNumbers run_numbers(size_t table) const {
    return {marks_so_far_.data() + first_ids_[table], first_ids_[table] == 0};
  }
  // The number of a list's first term among those of its table.
  uint32_t first_term(size_t list) const { return lists_[list].terms.first; }

 private:
  Device device_;
  std::vector<Table> tables_;
  std::vector<IdList> lists_;
  std::vector<kernels::Runs> runs_;
  std::vector<size_t> first_ids_, first_lists_;  // Of each table.
  int bits_ = 1;
  Indexes rows_, numbers_, sorted_rows_, sorted_numbers_, marks_so_far_;
  DeviceArray<kernels::Terms> terms_;
  DeviceArray<kernels::Quad> blocks_;
  DeviceArray<char> scratch_;
};

}  // namespace parashard
