#include "gpu/nccl/plan.h"

#include <algorithm>
#include <utility>

#include "communicator/collective/routes.h"

namespace parashard {
namespace {

using Kind = Operation::Kind;
using enum Transfer::Kind;

// The lists of an operation need not lie in a row, so each entry is a transfer of its own.
void AddTransfers(const Operation& operation, int size, int self, int peer,
                  std::vector<Transfer>& transfers) {
  const auto in = [&](int index) { return operation.inputs[index].data; };
  const auto out = [&](int index) { return operation.outputs[index].data; };
  const auto add = [&](Transfer::Kind kind, const Buffer& from, const Buffer& to, int other) {
    const DataType type = operation.reduces() ? operation.inputs[0].type : DataType::kUint8;
    const size_t count = std::max(from.size(), to.size()) / SizeOf(type);
    if (count == 0 || (kind == kCopy && from.data() == to.data())) return;
    // Before 2.29.7, NCCL's average over one rank leaves out the last values.
    const ReduceOp op = size == 1 ? ReduceOp::kSum : operation.op;
    transfers.push_back({kind, from.data(), to.data(), count, type, op, other});
  };
  const auto scatter = [&](const Buffer& own_output) {
    for (int to = 0; to < size; ++to) {
      to == self ? add(kCopy, in(to), own_output, to) : add(kSend, in(to), {}, to);
    }
  };
  switch (operation.kind) {
    case Kind::kBroadcast:
      return peer == self ? add(kBroadcast, in(0), in(0), peer) : add(kBroadcast, {}, out(0), peer);
    case Kind::kReduce:
      return add(kReduce, in(0), peer == self ? out(0) : Buffer(), peer);
    case Kind::kAllReduce:
      return add(kAllReduce, in(0), out(0), 0);
    case Kind::kScatter:
      return peer == self ? scatter(out(0)) : add(kRecv, {}, out(0), peer);
    case Kind::kAllGather:
      for (int root = 0; root < size; ++root) {
        add(kBroadcast, root == self ? in(0) : Buffer(), out(root), root);
      }
      return;
    case Kind::kReduceScatter:
      for (int root = 0; root < size; ++root) {
        add(kReduce, in(root), root == self ? out(0) : Buffer(), root);
      }
      return;
    case Kind::kAllToAll:
      for (int from = 0; from < size; ++from) {
        if (from != self) add(kRecv, {}, out(from), from);
      }
      return scatter(out(self));
    case Kind::kSend:
      return add(kSend, in(0), {}, peer);
    case Kind::kRecv:
      return add(kRecv, {}, out(0), peer);
    case Kind::kBarrier:
    case Kind::kNewGroup:
      return;
  }
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(const Device& device, Operation operation,
                                const std::vector<uint32_t>& members, int self) {
  // Where ranks compare nothing, no one else would notice.
  if (operation.kind == Kind::kAllToAll &&
      operation.inputs[self].shape != operation.outputs[self].shape) {
    return Invalid("it sends itself ", operation.inputs[self].Describe(), ", but expects ",
                   operation.outputs[self].Describe());
  }
  Plan plan;
  // The link copies, as an earlier operation may be yet to write the input.
  DetachInputs(operation, self, [&](const Buffer& input) {
    Buffer copy = device.Allocate<char>(input.size()).buffer();
    if (input.size() > 0) plan.transfers.push_back({kCopy, input.data(), copy.data(), copy.size()});
    plan.memory.push_back(input);
    plan.memory.push_back(copy);
    return copy;
  });
  const auto peer = std::ranges::find(members, operation.peer) - members.begin();
  AddTransfers(operation, static_cast<int>(members.size()), self, static_cast<int>(peer),
               plan.transfers);
  for (const std::vector<Tensor>* tensors : {&operation.inputs, &operation.outputs}) {
    for (const Tensor& tensor : *tensors) plan.memory.push_back(tensor.data);
  }
  Mark* mark = nullptr;
  if (device.status().ok()) device.Check(device.backend().links()->NewMark(mark));
  plan.after.reset(mark);
  PS_RETURN_IF_ERROR(device.status());
  return plan;
}

}  // namespace parashard
