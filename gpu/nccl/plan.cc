#include "gpu/nccl/plan.h"

#include <algorithm>
#include <utility>

#include "communicator/collective/algorithms/routes.h"

namespace parashard {
namespace {

using Kind = Operation::Kind;
using enum Transfer::Kind;

// Whether the tensors, which are of one size, lie one after another.
bool IsContiguous(const std::vector<Tensor>& tensors) {
  const auto has_gap = [](const Tensor& one, const Tensor& next) {
    return one.data.data() + one.data.size() != next.data.data();
  };
  return std::ranges::adjacent_find(tensors, has_gap) == tensors.end();
}

class Planner {
 public:
  // `self` and `peer` are places among the link's `size` ranks.
  Planner(const Device& device, Operation operation, int size, int self, int peer)
      : device_(device), operation_(std::move(operation)), size_(size), self_(self), peer_(peer) {}

  // Sets everything except `after`.
  Plan Make() && {
    // The link copies, as an earlier operation may be yet to write the input.
    DetachInputs(operation_, self_, [&](const Buffer& input) {
      Buffer copy = Allocate(input.size());
      Copy(input, copy);
      plan_.memory.push_back(input);
      return copy;
    });
    AddTransfers();
    for (const std::vector<Tensor>* tensors : {&operation_.inputs, &operation_.outputs}) {
      for (const Tensor& tensor : *tensors) plan_.memory.push_back(tensor.data);
    }
    std::erase_if(plan_.batches, [](const std::vector<Transfer>& batch) { return batch.empty(); });
    return std::move(plan_);
  }

 private:
  const Buffer& in(int index) const { return operation_.inputs[index].data; }
  const Buffer& out(int index) const { return operation_.outputs[index].data; }

  void AddTransfers() {
    const bool is_root = peer_ == self_;
    switch (operation_.kind) {
      case Kind::kBroadcast:
        return is_root ? Add(kBroadcast, in(0), in(0), peer_) : Add(kBroadcast, {}, out(0), peer_);
      case Kind::kReduce:
        return Add(kReduce, in(0), is_root ? out(0) : Buffer(), peer_);
      case Kind::kAllReduce:
        return Add(kAllReduce, in(0), out(0));
      case Kind::kScatter:
        return is_root ? Scatter(out(0)) : Add(kRecv, {}, out(0), peer_);
      case Kind::kAllGather:
        return AllGather();
      case Kind::kReduceScatter:
        return ReduceScatter();
      case Kind::kAllToAll:
        for (int from = 0; from < size_; ++from) {
          if (from != self_) Add(kRecv, {}, out(from), from);
        }
        return Scatter(out(self_));
      case Kind::kSend:
        return Add(kSend, in(0), {}, peer_);
      case Kind::kRecv:
        return Add(kRecv, {}, out(0), peer_);
      case Kind::kBarrier:
      case Kind::kNewGroup:
        return;
    }
  }

  void Scatter(const Buffer& own_output) {
    for (int to = 0; to < size_; ++to) {
      to == self_ ? Copy(in(to), own_output) : Add(kSend, in(to), {}, to);
    }
  }

  // NCCL takes the list of these two as one array, so one that is not contiguous goes through a
  // staging array. Either way the call is the same, so the ranks' layouts need not agree.
  void AllGather() {
    if (IsContiguous(operation_.outputs)) return Add(kAllGather, in(0), out(0));
    const std::vector<Buffer> parts = Stage(in(0).size());
    Add(kAllGather, in(0), parts[0]);
    plan_.batches.emplace_back();  // Within one batch, copies come first.
    for (int from = 0; from < size_; ++from) Copy(parts[from], out(from));
  }

  void ReduceScatter() {
    if (IsContiguous(operation_.inputs)) return Add(kReduceScatter, in(0), out(0));
    const std::vector<Buffer> parts = Stage(out(0).size());
    for (int to = 0; to < size_; ++to) Copy(in(to), parts[to]);
    Add(kReduceScatter, parts[0], out(0));
  }

  // Each rank's part of a new array.
  std::vector<Buffer> Stage(size_t bytes_each) {
    const Buffer whole = Allocate(size_ * bytes_each);
    std::vector<Buffer> parts(size_);
    if (!device_.ShouldRun(bytes_each)) return parts;
    for (int i = 0; i < size_; ++i) parts[i] = whole.Slice<char>(i * bytes_each, bytes_each);
    return parts;
  }

  Buffer Allocate(size_t bytes) {
    return plan_.memory.emplace_back(device_.Allocate<char>(bytes).buffer());
  }

  void Copy(const Buffer& from, const Buffer& to) {
    if (from.size() == 0 || from.data() == to.data()) return;
    plan_.batches.back().push_back({kCopy, from.data(), to.data(), from.size()});
  }

  void Add(Transfer::Kind kind, const Buffer& from, const Buffer& to, int peer = 0) {
    const DataType type = operation_.reduces() ? operation_.inputs[0].type : DataType::kUint8;
    const size_t count = std::max(from.size(), to.size()) / SizeOf(type);
    if (count == 0) return;
    // Before 2.29.7, NCCL's average over one rank leaves out the last values.
    const ReduceOp op = size_ == 1 ? ReduceOp::kSum : operation_.op;
    plan_.batches.back().push_back({kind, from.data(), to.data(), count, type, op, peer});
  }

  const Device& device_;
  Operation operation_;
  const int size_;
  const int self_;
  const int peer_;
  Plan plan_{.batches = std::vector<std::vector<Transfer>>(1)};
};

}  // namespace

absl::StatusOr<Plan> Plan::Make(const Device& device, Operation operation,
                                const std::vector<uint32_t>& members, int self) {
  // Where ranks compare nothing, no one else would notice.
  if (operation.kind == Kind::kAllToAll &&
      operation.inputs[self].shape != operation.outputs[self].shape) {
    return Invalid("it sends itself ", operation.inputs[self].Describe(), ", but expects ",
                   operation.outputs[self].Describe());
  }
  const int size = static_cast<int>(members.size());
  const int peer = static_cast<int>(std::ranges::find(members, operation.peer) - members.begin());
  Plan plan = Planner(device, std::move(operation), size, self, peer).Make();
  plan.after = device.RecordEvent();
  PS_RETURN_IF_ERROR(device.status());
  return plan;
}

}  // namespace parashard
