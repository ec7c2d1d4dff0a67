#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/buffer.h"
#include "common/hash.h"
#include "python/binding/support/interpreter.h"
#include "table/index/shard_order.h"
#include "table/rows/entry.h"

namespace parashard::python {

// The distinct keys of one call of a layer, each hashed once and in shard order, with the way back
// to the call's ids. The pull, the sum of the gradients and the push all use it.
//
// Immutable. Copies share its memory.
class KeyPlan {
 public:
  explicit KeyPlan(std::span<const Key> ids);

  const Buffer& keys() const { return order_->keys(); }
  size_t size() const { return order_->size(); }
  // What routes `keys` to the servers.
  const std::shared_ptr<const ShardOrder>& order() const { return order_; }
  // For each id, its index in `keys`.
  std::span<const uint32_t> inverse() const { return *inverse_; }

  // Takes a row for each key, and returns one for each id.
  Buffer SpreadRows(std::span<const float> rows, size_t dim) const;
  // Takes counts for each id, or none for one show each. Returns their sums for each key.
  std::vector<Counts> SumCounts(std::span<const Counts> counts) const;

 private:
  std::shared_ptr<const ShardOrder> order_;
  std::shared_ptr<const std::vector<uint32_t>> inverse_;
};

// The gradient of one call of a layer, summed by key. Copies share the sums. Not thread-safe.
class GradientSums {
 public:
  GradientSums(KeyPlan plan, size_t dim) : plan_(std::move(plan)), dim_(dim) {}

  // Adds a float32 array of any strides, which has a row for each id. Needs the GIL.
  void Add(nb::handle gradient);

  const KeyPlan& plan() const { return plan_; }
  // A row for each key, or none before the first Add. They may be moved from.
  std::vector<float>& rows() const { return *rows_; }

 private:
  KeyPlan plan_;
  size_t dim_;
  std::shared_ptr<std::vector<float>> rows_ = std::make_shared<std::vector<float>>();
};

void DefineKeyPlans(nb::module_& module);

}  // namespace parashard::python
