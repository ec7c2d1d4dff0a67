#include "gpu/device/device.h"

#include <memory>

#include "gpu/device/host_backend.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(Device, DoesNothingAfterItsFirstFailure) {
  struct StreamKeeper : HostBackend {
    Failure UseStream(uintptr_t next) override {
      stream = next;
      return nullptr;
    }
    uintptr_t stream = 0;
  };
  const auto backend = std::make_shared<StreamKeeper>();
  const Device device(backend);
  device.UseStream(1);
  device.Check(kOutOfMemory);
  EXPECT_TRUE(absl::IsResourceExhausted(device.Recover()));
  Must(device.status());
  device.Check("the card is gone");
  device.Recover().IgnoreError();
  device.UseStream(2);
  EXPECT_EQ(backend->stream, 1U);
  EXPECT_TRUE(FailsWith(device.FreeMemory(), "the card is gone"));
}

TEST(Device, TellsALackOfMemoryByItsFlagAndNotByItsText) {
  const Device device(std::make_shared<HostBackend>());
  device.Check(kOutOfMemory.message);
  EXPECT_TRUE(absl::IsInternal(device.Recover()));
}

}  // namespace
}  // namespace parashard
