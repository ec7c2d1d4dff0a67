// All ranks sum a tensor.
//
//   parashard launch --nproc_per_node 3 bazel-bin/examples/cpp/collectives

#include <algorithm>

#include "communicator/collective/world.h"
#include "examples/cpp/main.h"

namespace {

absl::Status Run(const parashard::Runtime& runtime) {
  PS_ASSIGN_OR_RETURN(const auto settings, parashard::PeerSettings::ForCollectives());
  PS_ASSIGN_OR_RETURN(const auto world, parashard::World::Join(runtime, settings));
  parashard::Group& all = world->all();
  const auto tensor = parashard::Tensor::Allocate(parashard::DataType::kFloat32, {1000, 1000});
  const std::span<float> values = tensor.data.As<float>();
  std::ranges::fill(values, static_cast<float>(all.rank() + 1));
  PS_RETURN_IF_ERROR(all.AllReduce(tensor)->Wait());
  std::cout << "the sum is " << values.back() << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() { return RunExample(Run); }
