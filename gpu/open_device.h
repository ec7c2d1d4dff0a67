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

// `obstacle`, unless empty, says why a GPU is of no use even if there is one. `log` is told when
// the processor stands in for a GPU.
absl::StatusOr<OpenedDevice> OpenDevice(const GpuSettings& settings, int threads,
                                        uint32_t trainer_count, const Logger& log,
                                        std::string_view obstacle = "");

}  // namespace parashard
