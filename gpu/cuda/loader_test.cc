#include "gpu/cuda/loader.h"

#include <cstdlib>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(Loader, ABadVariableIsNamedUnlessAnOrdinalIsGiven) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  for (const char* value : {"first", "-1", ",1", "0.5"}) {
    setenv("FLAGS_selected_gpus", value, 1);
    const absl::Status status = OpenCudaDevice(std::nullopt).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_TRUE(FailsWith(status, "FLAGS_selected_gpus", value));
    EXPECT_FALSE(absl::IsInvalidArgument(OpenCudaDevice(0).status()));
  }
}

TEST(Loader, WithNoGpuItSaysWhatIsMissing) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  for (const char* value : {"", "3", "1,0"}) {
    setenv("FLAGS_selected_gpus", value, 1);
    const absl::Status status = OpenCudaDevice(std::nullopt).status();
    EXPECT_TRUE(absl::IsNotFound(status)) << status;
    // Only the library itself speaks of the driver.
    EXPECT_TRUE(FailsWith(status, HAS_CUDA ? "NVIDIA driver" : "built without CUDA"));
  }
}

}  // namespace
}  // namespace parashard
