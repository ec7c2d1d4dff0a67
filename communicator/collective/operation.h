#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "communicator/collective/tensor.h"

namespace parashard {

// One rank's part in an operation, whatever carries it out.
struct Operation {
  enum class Kind {
    kBroadcast,
    kReduce,
    kAllReduce,
    kScatter,
    kAllGather,
    kReduceScatter,
    kAllToAll,
    kSend,
    kRecv,
    kBarrier,
    kNewGroup,  // A barrier with a purpose.
  };
  static constexpr std::array<std::string_view, 11> kNames = {
      "broadcast", "reduce", "all_reduce", "scatter", "all_gather", "reduce_scatter",
      "alltoall",  "send",   "recv",       "barrier", "new_group"};

  // What the ranks compare, and what messages speak of.
  const Operation& call() const { return stands_for != nullptr ? *stands_for : *this; }
  std::string_view name() const { return kNames[static_cast<size_t>(call().kind)]; }
  bool reduces() const {
    return kind == Kind::kReduce || kind == Kind::kAllReduce || kind == Kind::kReduceScatter;
  }
  bool is_pairwise() const { return kind == Kind::kSend || kind == Kind::kRecv; }
  bool has_root() const {
    return kind == Kind::kBroadcast || kind == Kind::kReduce || kind == Kind::kScatter;
  }

  // Fails unless the operation makes sense for `own` among `ranks`, both global.
  absl::Status Check(const std::vector<uint32_t>& ranks, uint32_t own) const;

  // What all ranks must agree on besides the name, such as "of float32[3] with SUM".
  std::string Terms() const;

  Kind kind = Kind::kBarrier;
  // Each is one tensor, or one for each rank, or empty on a rank that gives or gets nothing.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  // The global rank of the root, or of the other end.
  int64_t peer = 0;
  ReduceOp op = ReduceOp::kSum;
  // The last of the terms, such as which group is to be made.
  std::string purpose;
  // This rank cannot take part. Unless the operation is pairwise, it fails for the others too.
  absl::Status mistake;
  // For an operation by which the ranks agree on another, which a device then carries out: that
  // other operation.
  std::shared_ptr<const Operation> stands_for;
};

}  // namespace parashard
