#include "tools/bench/table/bare_table.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>

#include "tools/bench/table/workload.h"

namespace parashard {
namespace {

constexpr int kSlotBits = 24;
constexpr size_t kSlots = size_t{1} << kSlotBits;
static_assert(Workload::kRows < kSlots * 2 / 3);

// How many keys a prefetch runs ahead of its use.
constexpr size_t kDistance = 24;

template <typename T>
T* MapHugePages(size_t count) {
  void* pages =
      mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * sizeof(T), MADV_HUGEPAGE);
  return static_cast<T*>(pages);
}

size_t HomeOf(uint64_t hash) { return hash >> (64 - kSlotBits); }

}  // namespace

BareTable::BareTable()
    : slots_(MapHugePages<Slot>(kSlots)), rows_(MapHugePages<Row>(Workload::kRows + 1)) {}

inline void BareTable::Prefetch(uint32_t row) const {
  const char* bytes = reinterpret_cast<const char*>(&rows_[row]);
  for (const size_t offset : {size_t{0}, size_t{64}, sizeof(Row) - 1})
    __builtin_prefetch(bytes + offset);
}

inline uint32_t BareTable::FindOrCreate(Key key, bool is_exact) {
  const uint64_t hash = Mix(key);
  const auto tag = static_cast<uint32_t>(hash);
  for (size_t index = HomeOf(hash);; index = (index + 1) % kSlots) {
    Slot& slot = slots_[index];
    if (slot.row == 0) [[unlikely]] {
      slot = {tag, ++size_};
      rows_[size_].key = key;
      initializer_.FillWeights(key, rows_[size_].weights);
    }
    if (slot.tag == tag && (!is_exact || rows_[slot.row].key == key)) return slot.row;
  }
}

void BareTable::Pull(std::span<const Key> keys, uint32_t* found, float* weights) {
  // A software pipeline. Before a stage's first key, its unsigned index is out of range too.
  for (size_t hashed = 0; hashed < keys.size() + 2 * kDistance; ++hashed) {
    if (hashed < keys.size()) __builtin_prefetch(&slots_[HomeOf(Mix(keys[hashed]))]);
    const size_t probed = hashed - kDistance;
    if (probed < keys.size())
      Prefetch(found[probed] = FindOrCreate(keys[probed], /*is_exact=*/false));
    const size_t copied = probed - kDistance;
    if (copied >= keys.size()) continue;
    if (rows_[found[copied]].key != keys[copied]) [[unlikely]] {
      found[copied] = FindOrCreate(keys[copied], /*is_exact=*/true);
    }
    std::memcpy(weights + copied * kBenchDim, rows_[found[copied]].weights, sizeof(Row::weights));
  }
}

void BareTable::Push(std::span<const uint32_t> found, const float* gradients) {
  using Lanes = float __attribute__((vector_size(16)));
  constexpr size_t kVectors = kBenchDim / 4;
  const auto lr = static_cast<float>(spec_.optimizer.lr);
  const auto eps = static_cast<float>(spec_.optimizer.eps);
  for (size_t i = 0; i < found.size(); ++i) {
    if (i + kDistance < found.size()) Prefetch(found[i + kDistance]);
    Row& row = rows_[found[i]];
    Lanes gradient[kVectors];
    Lanes weights[kVectors];
    std::memcpy(gradient, gradients + i * kBenchDim, sizeof(gradient));
    std::memcpy(weights, row.weights, sizeof(weights));
    Lanes squares{};
    for (const Lanes lanes : gradient) squares += lanes * lanes;
    row.squares += (squares[0] + squares[1] + squares[2] + squares[3]) / kBenchDim;
    row.shows += 1;
    const float rate = lr / (std::sqrt(row.squares) + eps);
    for (size_t k = 0; k < kVectors; ++k) weights[k] -= rate * gradient[k];
    std::memcpy(row.weights, weights, sizeof(weights));
  }
}

}  // namespace parashard
