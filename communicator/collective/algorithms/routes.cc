#include "communicator/collective/algorithms/routes.h"

#include <algorithm>

namespace parashard {
namespace {

using Kind = Operation::Kind;

bool Overlap(const Buffer& a, const Buffer& b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

// Segments end at multiples of 64 bytes, and so never within a value.
Buffer Segment(const Buffer& whole, size_t members, size_t member) {
  constexpr size_t kLine = 64;
  const size_t length = (whole.size() / members + kLine) / kLine * kLine;
  return whole.Clip(member * length, length);
}

}  // namespace

Routes Routes::Direct(const Operation& operation, size_t members, size_t self, size_t root) {
  Routes routes(members);
  std::vector<Buffer> inputs;
  inputs.reserve(operation.inputs.size());
  for (const Tensor& tensor : operation.inputs) inputs.push_back(tensor.data);
  const bool gathers = operation.kind == Kind::kAllGather || operation.kind == Kind::kAllToAll;
  for (size_t member = 0; member < members; ++member) {
    const bool needs_it = operation.kind == Kind::kReduce
                              ? member == root
                              : member != self || !operation.outputs.empty();
    if (!inputs.empty() && needs_it) routes.send[member] = InputFor(inputs, member);
    if (gathers) routes.receive[member] = operation.outputs[member].data;
  }
  if (gathers || operation.outputs.empty()) return routes;
  (operation.reduces() ? routes.reduced.emplace() : routes.receive[root]) =
      operation.outputs[0].data;
  return routes;
}

Routes Routes::Segmented(const Operation& operation, size_t members, size_t self, size_t root) {
  Routes routes(members);
  const bool gives = !operation.inputs.empty();
  const bool gets = !operation.outputs.empty();
  const Buffer& source = (gives ? operation.inputs : operation.outputs)[0].data;
  Buffer own = Segment(gets ? operation.outputs[0].data : source, members, self);
  if (operation.reduces()) {
    if (!gets) own = Buffer::Allocate(own.size());
    routes.reduced = own;
  } else if (gets) {
    routes.receive[root] = own;
  }
  for (size_t member = 0; member < members; ++member) {
    if (gives && (operation.reduces() || member != self)) {
      routes.send[member] = Segment(source, members, member);
    }
    if (member == self) continue;
    const bool needs_it =
        operation.kind == Kind::kAllReduce || (operation.kind == Kind::kReduce) == (member == root);
    if (needs_it) routes.relay[member] = own;
    if (gets) routes.collect[member] = Segment(operation.outputs[0].data, members, member);
  }
  return routes;
}

void DetachInputs(Operation& operation, size_t self,
                  const std::function<Buffer(const Buffer&)>& copy) {
  for (size_t i = 0; i < operation.inputs.size(); ++i) {
    Buffer& input = operation.inputs[i].data;
    for (size_t o = 0; o < operation.outputs.size(); ++o) {
      const Buffer& output = operation.outputs[o].data;
      // What a member keeps for itself may already be in its place.
      const bool stays = input.data() == output.data() &&
                         (operation.inputs.size() == 1 || i == self) &&
                         (operation.outputs.size() == 1 || o == self);
      if (!stays && Overlap(input, output)) input = copy(input);
    }
  }
}

}  // namespace parashard
