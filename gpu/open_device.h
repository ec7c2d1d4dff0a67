#pragma once

#include <string_view>

#include "common/telemetry/logger.h"
#include "gpu/device/device.h"
#include "gpu/settings.h"

namespace parashard {

struct OpenedDevice {
  Device device;
  uint64_t pass_memory;
};

// Opens the GPU, or the host back end that stands in for one, and chooses the memory for a pass's
// rows. `obstacle`, unless it is empty, says why a GPU cannot be used even if there is one. A
// fallback to the processor is logged.
absl::StatusOr<OpenedDevice> OpenDevice(const GpuSettings& settings, int threads,
                                        uint32_t trainer_count, const Logger& log,
                                        std::string_view obstacle = "");

}  // namespace parashard
