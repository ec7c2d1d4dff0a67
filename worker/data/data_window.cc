#include "worker/data/data_window.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/concurrency/thread_pool.h"

namespace parashard {

absl::Status DataWindow::Add(const ShareSlice& slice, Dataset data, bool is_last_of_share) {
  if (const auto difference =
          own.schema && data.schema ? data.schema->DifferenceFrom(*own.schema) : std::nullopt) {
    return Invalid("some of the data, unlike the rest, ", *difference,
                   ". To use only some columns, list them in data.sparse.");
  }
  parts.push_back(
      {slice, own.blocks.size(), std::move(data.origins), data.bad_row_count, is_last_of_share});
  if (data.schema) own.schema = std::move(data.schema);
  std::ranges::move(data.blocks, std::back_inserter(own.blocks));
  own.continuous_slots.merge(data.continuous_slots);
  if (slice.is_first())
    std::ranges::move(data.first_bad_rows, std::back_inserter(own.first_bad_rows));
  return absl::OkStatus();
}

std::span<const Samples> DataWindow::BlocksOf(size_t part) const {
  const size_t end = part + 1 < parts.size() ? parts[part + 1].first_block : own.blocks.size();
  return std::span(own.blocks).first(end).subspan(parts[part].first_block);
}

DataWindow DataWindow::SplitOff(double share, int threads) {
  const RandomSplit split{share};
  std::vector<Samples> kept;
  kept.reserve(own.blocks.size());
  for (const Samples& block : own.blocks)
    kept.emplace_back(block.dense_count, block.slot_count, block.tag_count);
  std::vector<Samples> taken = kept;
  for (Part& part : parts) {
    SampleRef next{static_cast<uint32_t>(part.first_block), 0};
    for (Dataset::Origin& origin : part.origins) {
      for (uint64_t left = std::exchange(origin.samples, 0); left > 0; --left) {
        origin.samples += split.Takes(own.blocks[next.block].draws[next.row]) ? 1 : 0;
        if (++next.row == own.blocks[next.block].size()) next = {next.block + 1, 0};
      }
    }
  }
  ThreadPool(threads).ParallelFor(kept.size(), [&](size_t i) {
    const Samples block = std::move(own.blocks[i]);
    for (size_t row = 0; row < block.size(); ++row)
      (split.Takes(block.draws[row]) ? kept[i] : taken[i]).Append(block, row);
    kept[i].ShrinkToFit();
  });
  DataWindow rest;
  DataWindow held_out;
  for (size_t index = 0; index < parts.size(); ++index) {
    const Part& part = parts[index];
    rest.parts.push_back({part.slice, rest.own.blocks.size(), part.origins, part.bad_rows});
    // Several trainers may have read one share, but only one must score it.
    if (part.slice.is_first())
      held_out.parts.push_back({{part.slice.share}, held_out.own.blocks.size()});
    for (size_t i = part.first_block; i < part.first_block + BlocksOf(index).size(); ++i) {
      if (kept[i].size() > 0) rest.own.blocks.push_back(std::move(kept[i]));
      if (taken[i].size() > 0 && part.slice.is_first())
        held_out.own.blocks.push_back(std::move(taken[i]));
    }
  }
  *this = std::move(rest);
  return held_out;
}

BatchPlan JoinPlans(std::shared_ptr<const DataWindow> window, std::vector<PartPlan> plans,
                    uint64_t steps) {
  struct Owner {
    std::shared_ptr<const DataWindow> window;
    std::vector<SampleRef> order;
    std::vector<uint64_t> step_starts;
  };
  const auto owner = std::make_shared<Owner>(std::move(window));
  const std::vector<DataWindow::Part>& parts = owner->window->parts;
  BatchPlan joined{.owner = owner, .blocks = owner->window->own.blocks, .end_step = steps};
  if (parts.size() == 1 && parts[0].slice.is_whole()) {
    joined.order = owner->order = std::move(plans[0].order);
    joined.batch_size = plans[0].batch_size;
    return joined;
  }
  owner->step_starts = {0};
  for (uint64_t step = 0; step < steps; ++step) {
    for (size_t part = 0; part < parts.size(); ++part) {
      const std::span<const SampleRef> batch =
          BatchPlan{.order = plans[part].order, .batch_size = plans[part].batch_size}.OfStep(step);
      const ShareSlice& slice = parts[part].slice;
      for (uint64_t i = slice.BeginIn(batch.size()); i < slice.EndIn(batch.size()); ++i) {
        owner->order.push_back(batch[i]);
        owner->order.back().block += parts[part].first_block;
      }
    }
    owner->step_starts.push_back(owner->order.size());
  }
  joined.order = owner->order;
  joined.step_starts = owner->step_starts;
  return joined;
}

}  // namespace parashard
