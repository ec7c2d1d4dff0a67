#include "worker/online/checks/column_profile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

namespace parashard {
namespace {

constexpr uint64_t kSamplesOfWindow = 16384;
constexpr size_t kIdsOfSlot = 1024;
constexpr int kBitsBelowBin = 20;

float LeastInBin(size_t bin) {
  return std::bit_cast<float>(static_cast<uint32_t>(bin) << kBitsBelowBin);
}

// The `middle` quantile, in an interval from the `lower` to the `upper` one. The interval keeps the
// check steady where the values fall into clusters that are far apart.
Estimate QuantileOf(std::span<const double> bins, double lower, double middle, double upper,
                    double z) {
  const double count = std::accumulate(bins.begin(), bins.end(), 0.0);
  if (count == 0) return {};
  const auto bin_of = [&](double rank) {
    size_t bin = 0;
    for (double below = bins[0]; below <= rank && bin + 1 < bins.size();) below += bins[++bin];
    return bin;
  };
  const double first = count * Estimate::OfShare(lower * count, count, z).low;
  const double last = count * Estimate::OfShare(upper * count, count, z).high;
  // Too few values leave the quantile beyond the least or the largest of them.
  return {LeastInBin(bin_of(middle * count)), first < 1 ? 0 : LeastInBin(bin_of(first - 1)),
          last > count - 1 ? std::numeric_limits<float>::infinity() : LeastInBin(bin_of(last) + 1)};
}

}  // namespace

void ColumnProfile::Allocate() {
  if (!starts_.empty()) return;
  const ModelCard& card = *model_.card();
  ids_.resize(card.schema.slots.size());
  const size_t numbers = card.schema.dense.size() + (card.spec.loss == Loss::kSquared ? 1 : 0);
  std::set<size_t> continuous_slots;
  if (card.weight_scaler) {
    for (const auto& [id, rule] : card.weight_scaler->rules) continuous_slots.insert(id.first);
  }
  starts_.push_back(0);
  for (size_t column = 0; column < ids_.size() + numbers; ++column) {
    const bool has_numbers = column >= ids_.size() || continuous_slots.contains(column);
    starts_.push_back(starts_.back() + kFirstMagnitude + (has_numbers ? kMagnitudeBins : 0));
  }
  counts_.resize(starts_.back());
}

void ColumnProfile::Add(const Dataset& own) {
  Allocate();
  if (one_in_ == 0) one_in_ = (own.size() + kSamplesOfWindow - 1) / kSamplesOfWindow;
  for (const Samples& block : own.blocks) {
    for (size_t row = 0; row < block.size(); ++row) {
      if (random_.Below(one_in_) == 0) AddSample(block, row);
    }
  }
}

// Scaled samples have derived slots after these, which are left out.
void ColumnProfile::AddSample(const Samples& block, size_t row) {
  for (size_t slot = 0; slot < ids_.size(); ++slot) {
    const uint32_t* ids = &block.offsets[row * block.slot_count + slot];
    ++counts_[starts_[slot] + kSamples];
    if (ids[0] == ids[1]) continue;
    const size_t chosen = ids[0] + random_.Below(ids[1] - ids[0]);
    AddId(slot, block.ids[chosen]);
    if (block.id_weight(chosen) != 1) AddMagnitude(slot, block.id_weight(chosen));
  }
  for (size_t i = 0; i < block.dense_count; ++i)
    AddNumber(ids_.size() + i, block.dense[row * block.dense_count + i]);
  if (const size_t label = ids_.size() + block.dense_count; label + 1 < starts_.size())
    AddNumber(label, block.labels[row]);
}

void ColumnProfile::AddId(size_t slot, Key id) {
  double* counts = &counts_[starts_[slot]];
  ++counts[kFilled];
  ++counts[kFirstBucket + Mix(id) % kBuckets];
  std::vector<Key>& sample = ids_[slot];
  if (sample.size() < kIdsOfSlot) return sample.push_back(id);
  const uint64_t place = random_.Below(static_cast<uint64_t>(counts[kFilled]));
  if (place < kIdsOfSlot) sample[place] = id;
}

void ColumnProfile::AddNumber(size_t column, float value) {
  double* counts = &counts_[starts_[column]];
  ++counts[kSamples];
  if (std::isnan(value)) return;
  ++counts[kFilled];
  ++counts[kFirstBucket + Mix(std::bit_cast<uint32_t>(value)) % kBuckets];
  AddMagnitude(column, value);
}

void ColumnProfile::AddMagnitude(size_t column, float value) {
  const size_t bins = starts_[column] + kFirstMagnitude;
  if (value != 0 && bins < starts_[column + 1])
    ++counts_[bins + (std::bit_cast<uint32_t>(std::abs(value)) >> kBitsBelowBin)];
}

// An id with no row reads as zeros, and a row of zeros is as good as none.
absl::Status ColumnProfile::LookUpIds(TableClient& client) {
  std::vector<Key> keys;
  for (const std::vector<Key>& sample : ids_) keys.insert(keys.end(), sample.begin(), sample.end());
  if (keys.empty()) return absl::OkStatus();
  const TableSpec& table = model_.sparse_table();
  std::vector<float> weights(keys.size() * table.dim);
  PS_RETURN_IF_ERROR(client.Pull(TableKeys(table, keys), OnMissing::kZeros, weights));
  std::span<const float> rest = weights;
  for (size_t slot = 0; slot < ids_.size(); ++slot) {
    double* counts = &counts_[starts_[slot]];
    for (size_t i = 0; i < ids_[slot].size(); ++i, rest = rest.subspan(table.dim)) {
      ++counts[kLookedUp];
      if (std::ranges::any_of(rest.first(table.dim), [](float weight) { return weight != 0; }))
        ++counts[kKnown];
    }
  }
  return absl::OkStatus();
}

absl::Status ColumnProfile::Finish(TrainerContext& context) {
  Allocate();
  context.times.Begin(Activity::kPulling);
  PS_RETURN_IF_ERROR(LookUpIds(context.client));
  context.times.Begin(Activity::kWaiting);
  PS_ASSIGN_OR_RETURN(counts_, context.membership.Sum("describe their columns", counts_));
  return absl::OkStatus();
}

std::vector<PartitionStats::Column> ColumnProfile::Summarize(double z) const {
  std::vector<PartitionStats::Column> columns(starts_.size() - 1);
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto counts = std::span(counts_).subspan(starts_[i], starts_[i + 1] - starts_[i]);
    const double commonest = std::ranges::max(counts.subspan(kFirstBucket, kBuckets));
    const std::span<const double> magnitudes = counts.subspan(kFirstMagnitude);
    PartitionStats::Column& column = columns[i];
    column[PartitionStats::kFilled] = Estimate::OfShare(counts[kFilled], counts[kSamples], z);
    column[PartitionStats::kVaried] =
        Estimate::OfShare(counts[kFilled] - commonest, counts[kFilled], z);
    column[PartitionStats::kKnown] = Estimate::OfShare(counts[kKnown], counts[kLookedUp], z);
    column[PartitionStats::kMedian] = QuantileOf(magnitudes, 0.42, 0.5, 0.58, z);
    column[PartitionStats::kTail] = QuantileOf(magnitudes, 0.97, 0.99, 0.995, z);
  }
  return columns;
}

}  // namespace parashard
