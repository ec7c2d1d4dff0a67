#include "gpu/pass/key_plan.h"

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
absl::StatusOr<std::vector<KeyPlan::Planned>> SortByHash(const FirstSteps& keys,
                                                         const Interrupt& interrupt) {
  std::vector<size_t> ends(kShardCount);
  for (const auto& [key, step] : keys) ++ends[ShardOf(key)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t{0});
  std::vector<KeyPlan::Planned> sorted(keys.size());
  for (const auto& [key, step] : keys) sorted[ends[ShardOf(key)]++] = {key, step};
  size_t first = 0;
  for (const size_t end : ends) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    std::ranges::sort(std::span(sorted).subspan(first, end - first), {},
                      [](const KeyPlan::Planned& planned) { return Mix(planned.key); });
    first = end;
  }
  return sorted;
}

}  // namespace

absl::StatusOr<KeyPlan> KeyPlan::Make(const BatchPlan& samples, uint64_t first_step,
                                      const PassShape& shape, const Interrupt& interrupt) {
  KeyPlan plan;
  std::vector<FirstSteps> keys(shape.tables.size());
  for (uint64_t step = first_step; step < samples.steps() && step < plan.end_step; ++step) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    uint64_t bytes = 0;
    size_t count = 0;
    for (size_t table = 0; table < keys.size(); ++table) {
      AddKeys(samples, step, shape.tables[table].slots, keys[table]);
      bytes += keys[table].size() * BytesPerKey(shape.tables[table].spec);
      count += keys[table].size();
    }
    if (bytes <= shape.memory && count <= kMostKeys) continue;
    if (step == first_step) plan.fits = false;
    if (step > first_step) plan.end_step = step;
  }
  for (FirstSteps& table : keys) {
    PS_ASSIGN_OR_RETURN(plan.tables.emplace_back(), SortByHash(table, interrupt));
    table = FirstSteps();
  }
  return plan;
}

std::vector<Key> KeyPlan::KeysBefore(size_t table, uint64_t step) const {
  std::vector<Key> keys;
  keys.reserve(tables[table].size());
  for (const Planned& planned : tables[table]) {
    if (planned.step < step) keys.push_back(planned.key);
  }
  return keys;
}

uint64_t KeyPlan::BytesBefore(const PassShape& shape, uint64_t step) const {
  uint64_t bytes = 0;
  for (size_t table = 0; table < tables.size(); ++table) {
    const auto is_before = [&](const Planned& planned) { return planned.step < step; };
    bytes +=
        std::ranges::count_if(tables[table], is_before) * BytesPerKey(shape.tables[table].spec);
  }
  return bytes;
}

absl::StatusOr<KeyPlan> KeyPlan::ForAnyOrder(const BatchPlan& samples, const PassShape& shape,
                                             const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(KeyPlan plan, Make(samples, 0, shape, interrupt));
  if (!plan.fits || plan.end_step != kToTheEnd) return Refused("the keys do not all fit");
  for (auto& table : plan.tables) {
    for (Planned& planned : table) planned.step = 0;
  }
  return plan;
}

AsyncKeyPlan::AsyncKeyPlan(std::function<absl::StatusOr<KeyPlan>(const Interrupt&)> make)
    : planner_([plan = plan_, make = std::move(make)](const std::stop_token& stop) mutable {
        absl::StatusOr<KeyPlan> made = std::exchange(make, nullptr)([&] {
          return stop.stop_requested() ? absl::CancelledError("the plan was given up")
                                       : absl::OkStatus();
        });
        if (!made.ok()) return plan.Set(made.status());
        plan.Set(std::make_shared<const KeyPlan>(*std::move(made)));
      }) {}

AsyncKeyPlan::AsyncKeyPlan(BatchPlan samples, uint64_t first_step, PassShape shape)
    : AsyncKeyPlan([samples = std::move(samples), first_step,
                    shape = std::move(shape)](const Interrupt& interrupt) {
        return KeyPlan::Make(samples, first_step, shape, interrupt);
      }) {}

}  // namespace parashard
