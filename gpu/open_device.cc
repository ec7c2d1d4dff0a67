#include "gpu/open_device.h"

#include <algorithm>

#include "gpu/cuda/loader.h"
#include "gpu/device/host_backend.h"

namespace parashard {
namespace {

absl::StatusOr<Device> Open(DeviceChoice choice, int threads, const Logger& log,
                            std::string_view obstacle) {
  if (choice != DeviceChoice::kCpu) {
    absl::StatusOr<Device> gpu = absl::NotFoundError(obstacle);
    if (obstacle.empty()) gpu = OpenCudaDevice(std::nullopt);
    if (gpu.ok()) return gpu;
    if (choice == DeviceChoice::kCuda || !absl::IsNotFound(gpu.status())) {
      return Refused("use_ps_gpu cannot use a GPU: ", gpu.status().message());
    }
    log(absl::StrCat("use_ps_gpu runs on the processor: ", gpu.status().message()));
  }
  return Device(std::make_shared<HostBackend>(threads));
}

}  // namespace

absl::StatusOr<OpenedDevice> OpenDevice(const GpuSettings& settings, int threads,
                                        uint32_t trainer_count, const Logger& log,
                                        std::string_view obstacle) {
  PS_ASSIGN_OR_RETURN(const Device device, Open(settings.device, threads, log, obstacle));
  if (settings.memory) return OpenedDevice{device, *settings.memory};
  PS_ASSIGN_OR_RETURN(const size_t free, device.FreeMemory());
  // The rest is for the model. On the processor, it is also for the host's other processes.
  constexpr uint32_t kMostTrainersOfAHost = 8;
  const bool is_gpu = device.backend().links() != nullptr;
  return OpenedDevice{device,
                      free / (is_gpu ? 2 : 4 * std::min(trainer_count, kMostTrainersOfAHost))};
}

}  // namespace parashard
