#include "gpu/pass/working_set.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "gpu/table/cached_table.h"
#include "table/index/shards.h"

namespace parashard {
namespace {

using FirstSteps = absl::flat_hash_map<Key, uint64_t>;

// Well within the 31 bits of an index, as an owner's share varies.
constexpr size_t kMostKeys = size_t{1} << 30;

// With its tail, the key twice, its index at the owner and its share of a bucket.
uint64_t BytesPerKey(const TableSpec& spec) {
  return (LayoutOf(spec).stride() + 1) * sizeof(kernels::Quad) + 2 * sizeof(Key) +
         sizeof(uint32_t) + 1;
}

void AddKeys(const BatchPlan& samples, uint64_t step, std::span<const uint32_t> slots,
             FirstSteps& keys) {
  for (const auto& [block, row] : samples.OfStep(step)) {
    const Samples& source = samples.blocks[block];
    const uint32_t* offsets = &source.offsets[row * source.slot_count];
    const auto for_each_id = [&](auto visit) {
      for (const uint32_t slot : slots) {
        for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id) visit(source.ids[id]);
      }
    };
    for_each_id([&](Key id) { keys.prefetch(id); });
    for_each_id([&](Key id) { keys.try_emplace(id, step); });
  }
}

// Shard by shard, which keeps each sort within the caches.
absl::StatusOr<std::vector<WorkingSet::Entry>> SortByHash(const FirstSteps& keys,
                                                          const Interrupt& interrupt) {
  std::vector<size_t> ends(kShardCount);
  for (const auto& [key, step] : keys) ++ends[ShardOf(key)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t{0});
  std::vector<WorkingSet::Entry> sorted(keys.size());
  for (const auto& [key, step] : keys) sorted[ends[ShardOf(key)]++] = {key, step};
  size_t first = 0;
  for (const size_t end : ends) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    std::ranges::sort(std::span(sorted).subspan(first, end - first), {},
                      [](const WorkingSet::Entry& entry) { return Mix(entry.key); });
    first = end;
  }
  return sorted;
}

}  // namespace

absl::StatusOr<WorkingSet> WorkingSet::Make(const BatchPlan& samples, uint64_t first_step,
                                            const PassShape& shape, const Interrupt& interrupt) {
  WorkingSet working_set;
  std::vector<FirstSteps> keys(shape.tables.size());
  for (uint64_t step = first_step; step < samples.steps() && step < working_set.end_step; ++step) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    uint64_t bytes = 0;
    size_t count = 0;
    for (size_t table = 0; table < keys.size(); ++table) {
      AddKeys(samples, step, shape.tables[table].slots, keys[table]);
      bytes += keys[table].size() * BytesPerKey(shape.tables[table].spec);
      count += keys[table].size();
    }
    if (bytes <= shape.memory && count <= kMostKeys) continue;
    if (step == first_step) working_set.fits = false;
    if (step > first_step) working_set.end_step = step;
  }
  for (FirstSteps& table : keys) {
    PS_ASSIGN_OR_RETURN(working_set.tables.emplace_back(), SortByHash(table, interrupt));
    table = FirstSteps();
  }
  return working_set;
}

std::vector<Key> WorkingSet::KeysBefore(size_t table, uint64_t step) const {
  std::vector<Key> keys;
  keys.reserve(tables[table].size());
  for (const Entry& entry : tables[table]) {
    if (entry.step < step) keys.push_back(entry.key);
  }
  return keys;
}

uint64_t WorkingSet::BytesBefore(const PassShape& shape, uint64_t step) const {
  uint64_t bytes = 0;
  for (size_t table = 0; table < tables.size(); ++table) {
    const auto is_before = [&](const Entry& entry) { return entry.step < step; };
    bytes +=
        std::ranges::count_if(tables[table], is_before) * BytesPerKey(shape.tables[table].spec);
  }
  return bytes;
}

absl::StatusOr<WorkingSet> WorkingSet::ForAnyOrder(const BatchPlan& samples, const PassShape& shape,
                                                   const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(WorkingSet working_set, Make(samples, 0, shape, interrupt));
  if (!working_set.fits || working_set.end_step != kToTheEnd)
    return Refused("the keys do not all fit");
  for (auto& table : working_set.tables) {
    for (Entry& entry : table) entry.step = 0;
  }
  return working_set;
}

AsyncWorkingSet::AsyncWorkingSet(std::function<absl::StatusOr<WorkingSet>(const Interrupt&)> make)
    : thread_([result = result_, make = std::move(make)](const std::stop_token& stop) mutable {
        absl::StatusOr<WorkingSet> made = std::exchange(make, nullptr)([&] {
          return stop.stop_requested() ? absl::CancelledError("the plan was given up")
                                       : absl::OkStatus();
        });
        if (!made.ok()) return result.Set(made.status());
        result.Set(std::make_shared<const WorkingSet>(*std::move(made)));
      }) {}

AsyncWorkingSet::AsyncWorkingSet(BatchPlan samples, uint64_t first_step, PassShape shape)
    : AsyncWorkingSet([samples = std::move(samples), first_step,
                       shape = std::move(shape)](const Interrupt& interrupt) {
        return WorkingSet::Make(samples, first_step, shape, interrupt);
      }) {}

}  // namespace parashard
