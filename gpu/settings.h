#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace parashard {

enum class DeviceChoice { kAuto, kCuda, kCpu };
inline constexpr std::string_view kDeviceChoiceNames[] = {"auto", "cuda", "cpu"};

// The settings of use_ps_gpu.
struct GpuSettings {
  DeviceChoice device = DeviceChoice::kAuto;
  // The bytes that the rows of a pass may take on each trainer's device.
  std::optional<uint64_t> memory;
};

}  // namespace parashard
