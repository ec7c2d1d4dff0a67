#include "worker/data/window_counts.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "common/hash.h"
#include "worker/context/gather.h"
#include "worker/data/data_checks.h"
#include "worker/data/windows.h"

namespace parashard {
namespace {

// Sums of a hash of each sample. Checkpoints hold them, so they must not change.
struct Digests {
  uint64_t unordered = 0;
  uint64_t ordered = 0;  // These hashes cover the samples' places, which count from `first`.
};

Digests DigestsOf(const Samples& block, uint64_t first) {
  const size_t columns = block.size() == 0 ? 0 : block.dense.size() / block.size();
  const size_t more_labels = block.more_label_count();
  Digests sums;
  for (size_t row = 0; row < block.size(); ++row) {
    uint64_t hash = 0;
    const auto add = [&](uint64_t word) { hash = (std::rotl(hash, 23) ^ word) * kGoldenRatio; };
    const auto add_float = [&](float value) { add(std::bit_cast<uint32_t>(value)); };
    for (size_t label = 0; label <= more_labels; ++label) add_float(block.label(row, label));
    add_float(block.weights[row]);
    for (size_t column = 0; column < columns; ++column)
      add_float(block.dense[row * columns + column]);
    for (size_t cell = row * block.slot_count; cell < (row + 1) * block.slot_count; ++cell) {
      add(block.offsets[cell + 1] - block.offsets[cell]);
      for (size_t i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i) {
        add(block.ids[i]);
        add_float(block.id_weight(i));
      }
    }
    sums.unordered += Mix(hash);
    sums.ordered += Mix(hash ^ Mix(first + row));
  }
  return sums;
}

}  // namespace

absl::Status CountWindow(TrainerContext& context, const std::string& name, bool has_digests,
                         DataWindow& window, DataTotals& totals) {
  struct Share {
    uint64_t samples, ids, positives, bytes, bad_rows, digest, order_digest, has_more;
  };
  std::vector<Share> own;
  ThreadPool pool(context.threads);
  for (size_t index = 0; index < window.parts.size(); ++index) {
    const DataWindow::Part& part = window.parts[index];
    if (!part.slice.is_first()) continue;
    const std::span<const Samples> blocks = window.BlocksOf(index);
    Share& share =
        own.emplace_back(Share{.bad_rows = part.bad_rows, .has_more = part.is_last ? 0U : 1U});
    std::vector<uint64_t> firsts;
    for (const Samples& block : blocks)
      firsts.push_back(std::exchange(share.samples, share.samples + block.size()));
    pool.ParallelFor(blocks.size(), [&](size_t number) {
      const Samples& block = blocks[number];
      const auto add = [](uint64_t& sum, uint64_t more) { std::atomic_ref(sum) += more; };
      add(share.ids, block.ids.size());
      add(share.positives, std::ranges::count(block.labels, 1.0F));
      add(share.bytes, BytesToTrainOn(block));
      if (!has_digests) return;
      const Digests digests = DigestsOf(block, firsts[number]);
      add(share.digest, digests.unordered);
      add(share.order_digest, digests.ordered);
    });
  }
  // The slices go by rank, so these come in the order of the shares.
  PS_ASSIGN_OR_RETURN(const std::vector<Share> all,
                      GatherMany<Share>(context.membership, "count " + name, own));
  const bool is_first = totals.windows++ == 0;
  for (const Share& share : all) {
    window.share_sizes.push_back(share.samples);
    window.largest_share = std::max(window.largest_share, share.samples);
    window.largest_bytes = std::max(window.largest_bytes, share.bytes);
    window.samples += share.samples;
    window.ids += share.ids;
    window.digest += share.digest;
    totals.order_digest = Mix(totals.order_digest + share.order_digest);
    window.is_last &= share.has_more == 0;
    totals.samples += share.samples;
    totals.positives += share.positives;
    totals.bad_rows += share.bad_rows;
    totals.idle_trainers += is_first && share.samples == 0 ? 1 : 0;
  }
  return CheckBadRowCount(context.job, totals.bad_rows);
}

}  // namespace parashard
