#include "worker/online/holdout.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <numeric>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "worker/context/gather.h"

namespace parashard {
namespace {

// A slice is a tenth of its partition, or less of a large one.
constexpr uint64_t kOneIn = 10;
constexpr uint64_t kMostInSlice = 50'000;
// With these, an AUC has a standard error of about 0.02, or 0.04 with rare clicks.
constexpr double kEnoughSamples = 1000;
constexpr double kEnoughRarerLabels = 50;
// Bounds what a resume reads again.
constexpr size_t kMostSlices = 8;

Samples EmptyLike(const Samples& block) {
  return {block.dense_count, block.slot_count, block.tag_count};
}

}  // namespace

// Samples are chosen by a hash of their position. A hash of their content would hold out all copies
// of a row, which is no random slice in data with few distinct rows.
void Holdout::Slice::TakeFrom(uint32_t share, std::vector<Samples>& blocks, int threads) {
  if (stored.one_in == 0 || blocks.empty()) return;
  const uint64_t seed = Mix(Mix(uint64_t{stored.day} << 32 | stored.index) + share);
  std::vector<uint64_t> firsts;
  firsts.reserve(blocks.size());
  for (const Samples& block : blocks)
    firsts.push_back(std::exchange(seen[share], seen[share] + block.size()));
  std::vector<Samples> taken(blocks.size(), EmptyLike(blocks[0]));
  ThreadPool(threads).ParallelFor(blocks.size(), [&](size_t i) {
    const Samples block = std::exchange(blocks[i], EmptyLike(blocks[i]));
    blocks[i].dense.reserve(block.dense.size());
    blocks[i].offsets.reserve(block.offsets.size());
    blocks[i].ids.reserve(block.ids.size());
    for (size_t row = 0; row < block.size(); ++row)
      (Mix(seed + firsts[i] + row) % stored.one_in == 0 ? taken[i] : blocks[i]).Append(block, row);
  });
  std::erase_if(blocks, [](const Samples& block) { return block.size() == 0; });
  for (Samples& block : taken) {
    if (block.size() > 0) own.blocks.push_back(std::move(block));
  }
}

absl::StatusOr<uint64_t> Holdout::Slice::Digest(TrainerContext& context) const {
  uint64_t sum = 0;
  for (const Samples& block : own.blocks) {
    for (size_t row = 0; row < block.size(); ++row) {
      uint64_t hash = Mix(std::bit_cast<uint32_t>(block.labels[row]));
      const size_t cell = row * block.slot_count;
      for (size_t i = block.offsets[cell]; i < block.offsets[cell + block.slot_count]; ++i)
        hash = Mix(hash ^ block.ids[i]);
      for (size_t i = row * block.dense_count; i < (row + 1) * block.dense_count; ++i)
        hash = Mix(hash ^ std::bit_cast<uint32_t>(block.dense[i]));
      sum += hash;
    }
  }
  PS_ASSIGN_OR_RETURN(const auto sums, GatherOne(context.membership, "hold samples out", sum));
  return std::reduce(sums.begin(), sums.end());
}

Holdout::Stored Holdout::Encode() const {
  Stored stored;
  for (const auto& slice : slices_)
    stored.push_back(std::make_unique<proto::HeldOutSliceT>(slice->stored));
  return stored;
}

absl::StatusOr<std::shared_ptr<Holdout::Slice>> Holdout::ReadAgain(
    TrainerContext& context, PartitionLoader& loader, const proto::HeldOutSliceT& stored) {
  PS_ASSIGN_OR_RETURN(const auto opened, loader.Find({stored.day, stored.index},
                                                     {stored.window_bytes, stored.share_count}));
  if (!opened || opened->data == nullptr) return nullptr;
  auto slice = std::make_shared<Slice>(Slice{stored});
  for (bool is_last = false; !is_last;) {
    PS_ASSIGN_OR_RETURN(const std::shared_ptr<DataWindow> window, opened->data->Next());
    for (size_t part = 0; part < window->parts.size(); ++part) {
      const ShareSlice& read = window->parts[part].slice;
      if (!read.is_first()) continue;
      const auto first =
          std::make_move_iterator(window->own.blocks.data() + window->parts[part].first_block);
      std::vector<Samples> blocks(first, first + std::ssize(window->BlocksOf(part)));
      slice->TakeFrom(read.share, blocks, context.threads);
    }
    is_last = window->is_last;
  }
  PS_ASSIGN_OR_RETURN(const uint64_t digest, slice->Digest(context));
  return digest == stored.digest ? slice : nullptr;
}

absl::Status Holdout::Restore(TrainerContext& context, PartitionLoader& loader,
                              const Stored& stored) {
  const OnlineSettings& online = *context.job.online;
  for (const auto& wanted : stored) {
    // online.passes may have been lowered since.
    if (wanted->index >= online.partition_names.size()) continue;
    const std::string name = online.NameOf({wanted->day, wanted->index});
    PS_ASSIGN_OR_RETURN(auto slice, At(absl::StrCat("cannot read the held-out samples of ", name,
                                                    " again (online.skip leaves them out)"),
                                       ReadAgain(context, loader, *wanted)));
    if (slice != nullptr) {
      slices_.push_back(std::move(slice));
    } else if (context.is_trainer_0()) {
      context.runtime.log(
          absl::StrCat(name,
                       ": going on without its held-out samples, as it is skipped or "
                       "gone, or its files have changed"));
    }
  }
  return absl::OkStatus();
}

void Holdout::BeginSlice(Partition partition, const JobData& data, Loss loss) {
  const DataTotals& totals = data.totals();
  proto::HeldOutSliceT stored{.day = partition.day,
                              .index = partition.index,
                              .share_count = data.share_count(),
                              .window_bytes = data.window_bytes()};
  if (totals.samples >= kOneIn) {
    stored.one_in = std::max(kOneIn, (totals.samples + kMostInSlice - 1) / kMostInSlice);
    const uint64_t rarer = loss == Loss::kLogistic
                               ? std::min(totals.positives, totals.samples - totals.positives)
                               : totals.samples;
    stored.samples = static_cast<double>(totals.samples) / stored.one_in;
    stored.rarer_labels = static_cast<double>(rarer) / stored.one_in;
  }
  slices_.push_back(std::make_shared<Slice>(Slice{stored}));
  size_t needed = 0;
  double samples = 0;
  double rarer_labels = 0;
  while (needed < std::min(slices_.size(), kMostSlices) &&
         (samples < kEnoughSamples || rarer_labels < kEnoughRarerLabels)) {
    const proto::HeldOutSliceT& slice = slices_[slices_.size() - ++needed]->stored;
    samples += slice.samples;
    rarer_labels += slice.rarer_labels;
  }
  ReleaseAllBut(needed);
}

void Holdout::ReleaseOlder() { ReleaseAllBut(1); }

void Holdout::ReleaseAllBut(size_t count) {
  const auto first_kept = slices_.end() - static_cast<ptrdiff_t>(count);
  released_.insert(released_.end(), slices_.begin(), first_kept);
  slices_.erase(slices_.begin(), first_kept);
}

absl::Status Holdout::SwapSlices(TrainerContext& context, DataWindow& window) {
  context.times.Begin(Activity::kLoading);
  Slice& newest = *slices_.back();
  std::vector<Samples> blocks = std::move(window.own.blocks);
  newest.TakeFrom(window.parts[0].slice.share, blocks, context.threads);
  auto place = blocks.begin();
  for (const auto& slice : std::exchange(released_, {})) {
    const std::vector<Samples>& older = slice->own.blocks;
    place = blocks.insert(place, older.begin(), older.end()) + std::ssize(older);
  }
  // Whatever else the dataset knew was of the blocks as they were read.
  window.own = {.blocks = std::move(blocks)};
  window.parts[0].origins.clear();
  PS_ASSIGN_OR_RETURN(window.share_sizes,
                      GatherOne(context.membership, "count what is left", window.own.size()));
  window.samples = std::reduce(window.share_sizes.begin(), window.share_sizes.end());
  window.largest_share = std::ranges::max(window.share_sizes);
  if (window.is_last) {
    PS_ASSIGN_OR_RETURN(newest.stored.digest, newest.Digest(context));
  }
  return absl::OkStatus();
}

std::vector<const Dataset*> Holdout::samples() const {
  std::vector<const Dataset*> all;
  all.reserve(slices_.size());
  for (const auto& slice : slices_) all.push_back(&slice->own);
  return all;
}

}  // namespace parashard
