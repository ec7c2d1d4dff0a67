#pragma once

#include <cstddef>

#include "dataset/batch/batch.h"
#include "gpu/device/launch.h"
#include "model/layout.h"

namespace parashard {

// The arrays of a batch with Batch::Ids::kRaw, in one block of device memory. The batch is
// uploaded in one copy, and batches of one shape lie at the same addresses, as a CUDA graph needs.
class DeviceBatch {
 public:
  // Allocates for the shape of `batch`, with spare capacity for more ids. The values are unset.
  DeviceBatch(const Device& device, const ModelLayout& layout, const Batch& batch);

  bool Fits(const Batch& batch) const {
    return batch.size() == samples_ && batch.keys.size() <= id_capacity_;
  }
  size_t bytes() const { return bytes_; }
  // Writes a batch that fits to `bytes()` of the host's memory.
  void Pack(const Batch& batch, char* packed) const;

  // Where packed batches are copied to.
  const DeviceArray<char>& memory() const { return memory_; }

  size_t samples() const { return samples_; }
  size_t id_capacity() const { return id_capacity_; }
  const float* labels() const { return At<float>(labels_); }
  const float* weights() const { return At<float>(weights_); }
  const float* columns() const { return At<float>(columns_); }
  const uint32_t* offsets() const { return At<uint32_t>(offsets_); }
  const uint32_t* id_count() const { return At<uint32_t>(id_count_); }
  const Key* ids() const { return At<Key>(ids_); }
  const float* id_values() const { return At<float>(id_values_); }

 private:
  template <typename T>
  const T* At(size_t start) const {
    return reinterpret_cast<const T*>(memory_.data() + start);
  }
  // Returns the offset of one more array.
  size_t Append(size_t bytes);

  size_t samples_;
  size_t id_capacity_;
  size_t bytes_ = 0;
  size_t labels_, weights_, columns_, offsets_, id_count_, ids_, id_values_;  // Where they start.
  DeviceArray<char> memory_;
};

}  // namespace parashard
