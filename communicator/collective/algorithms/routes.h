#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "communicator/collective/operation.h"

namespace parashard {

// Where one member's bytes go and come from, in at most two hops. Each list has an entry for every
// member; an empty one moves nothing.
struct Routes {
  // For an operation whose root, if any, is the member `root`.
  //
  // Direct: each input goes straight to the members that need it. Segmented: a broadcast, reduce or
  // all_reduce is a scatter or reduce-scatter followed by a gather or all-gather. Each member gets
  // one segment on the first hop, and sends the result on in the second. No member then sends more
  // than twice the tensor.
  static Routes Direct(const Operation& operation, size_t members, size_t self, size_t root);
  static Routes Segmented(const Operation& operation, size_t members, size_t self, size_t root);

  explicit Routes(size_t members)
      : send(members), receive(members), relay(members), collect(members) {}

  std::vector<Buffer> send;
  // If `reduced` is set, what all send is reduced into it. Otherwise it is copied to `receive`.
  std::optional<Buffer> reduced;
  std::vector<Buffer> receive;

  std::vector<Buffer> relay;
  std::vector<Buffer> collect;
};

// Which of a member's `inputs` is meant for member `to`.
inline const Buffer& InputFor(const std::vector<Buffer>& inputs, size_t to) {
  return inputs[inputs.size() == 1 ? 0 : to];
}

// Replaces by a `copy` each input that an output would overwrite before it has been sent.
void DetachInputs(Operation& operation, size_t self,
                  const std::function<Buffer(const Buffer&)>& copy);

}  // namespace parashard
