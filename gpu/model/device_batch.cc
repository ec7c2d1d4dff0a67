#include "gpu/model/device_batch.h"

#include <algorithm>
#include <utility>

namespace parashard {

// The spare capacity is an eighth, so that few batches outgrow a graph, and little padding is
// sorted.
DeviceBatch::DeviceBatch(const Device& device, const ModelLayout& layout, const Batch& batch)
    : samples_(batch.size()),
      id_capacity_(batch.keys.size() + batch.keys.size() / 8),
      labels_(Append(samples_ * sizeof(float))),
      weights_(Append(samples_ * sizeof(float))),
      columns_(Append(samples_ * layout.columns * sizeof(float))),
      offsets_(Append((samples_ * layout.slots + 1) * sizeof(uint32_t))),
      id_count_(Append(sizeof(uint32_t))),
      ids_(Append(id_capacity_ * sizeof(Key))),
      id_values_(Append(id_capacity_ * sizeof(float))),
      memory_(device.Allocate<char>(bytes_)) {}

// cuBLAS chooses its algorithms by alignments of up to 256 bytes.
size_t DeviceBatch::Append(size_t bytes) {
  constexpr size_t kAlignment = 256;
  return std::exchange(bytes_, bytes_ + (bytes + kAlignment - 1) / kAlignment * kAlignment);
}

void DeviceBatch::Pack(const Batch& batch, char* packed) const {
  const auto put = [&]<typename T>(const std::vector<T>& values, size_t start) {
    std::ranges::copy(values, reinterpret_cast<T*>(packed + start));
  };
  put(batch.labels, labels_);
  put(batch.weights, weights_);
  put(batch.dense, columns_);
  put(batch.offsets, offsets_);
  *reinterpret_cast<uint32_t*>(packed + id_count_) = batch.keys.size();
  put(batch.keys, ids_);
  put(batch.row_weights, id_values_);
}

}  // namespace parashard
