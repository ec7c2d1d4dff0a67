// Opening a device for passes, and planning them.

#include "python/binding/gpu/pass_devices.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gpu/open_device.h"
#include "python/binding/data/samples.h"

namespace parashard::python {
namespace {

PassDevice OpenPassDevice(const std::string& choice, const std::string& memory, int threads,
                          const std::string& obstacle, const WorldHandle* world) {
  GpuSettings settings{Named<DeviceChoice>(kDeviceChoiceNames, choice)};
  if (!memory.empty()) settings.memory = Unwrap(At("gpu_memory", ParseBytes(memory)));
  PassDevice opened(std::make_shared<DeviceState>(world != nullptr ? world->Share() : nullptr));
  opened.Use([&](DeviceState& state, const Interrupt& interrupt) -> absl::Status {
    const uint32_t trainers = state.world ? state.world->all().ranks().size() : 1;
    const auto note = [&](std::string_view line) { state.notice = line; };
    PS_ASSIGN_OR_RETURN(const OpenedDevice device,
                        OpenDevice(settings, threads, trainers, note, obstacle));
    state.memory = device.pass_memory;
    PS_ASSIGN_OR_RETURN(state.ranks, PassRanks::Join(device.device, state.world.get(), interrupt));
    return absl::OkStatus();
  });
  return opened;
}

// A plan for the samples in any order, once they are `loaded`. It fails if they need several parts.
Closable<AsyncWorkingSet> PlanWhole(const PassShape& shape, const std::shared_ptr<Dataset>& data,
                                    const Future<absl::Status>& loaded) {
  return Closable<AsyncWorkingSet>(std::make_shared<AsyncWorkingSet>(
      [shape, data, loaded](const Interrupt& interrupt) -> absl::StatusOr<WorkingSet> {
        constexpr size_t kSamplesAtOnce = 256;
        PS_RETURN_IF_ERROR(loaded.Wait(interrupt));
        const std::vector<SampleRef> order = data->Order(std::nullopt);
        return WorkingSet::ForAnyOrder({data, data->blocks, order, {kSamplesAtOnce}}, shape,
                                       interrupt);
      }));
}

}  // namespace

void DefinePassDevices(nb::module_& module) {
  nb::class_<PassDevice>(module, "PassDevice")
      .def("is_gpu",
           [](const PassDevice& self) {
             return self.Get()->ranks->device().backend().links() != nullptr;
           })
      .def("has_failed",
           [](const PassDevice& self) { return !self.Get()->ranks->device().status().ok(); })
      .def("launches_and_waits",
           [](const PassDevice& self) {
             const Device::Counts counts = self.Get()->ranks->device().counts();
             return std::pair(counts.launches, counts.waits);
           })
      .def("notice", [](const PassDevice& self) { return self.Get()->notice; })
      .def("shape",
           [](const PassDevice& self,
              const std::vector<std::pair<TableSpec, std::vector<uint32_t>>>& tables) {
             PassShape shape{.memory = self.Get()->memory};
             for (const auto& [spec, slots] : tables) shape.tables.push_back({spec, slots});
             return shape;
           })
      .def("close", &PassDevice::Close);
  module.def("open_pass_device", OpenPassDevice, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());

  nb::class_<Closable<AsyncWorkingSet>>(module, "AsyncWorkingSet");  // NOLINT(bugprone-unused-raii)
  nb::class_<PassShape>(module, "PassShape")
      .def("plan",
           [](const PassShape& self, const OrderedSamples& samples) {
             const Future<absl::Status> loaded;
             loaded.Set(absl::OkStatus());
             return PlanWhole(self, samples.data, loaded);
           })
      .def("plan_ahead", [](const PassShape& self, const Closable<Loader>& loader) {
        return PlanWhole(self, loader.Get()->data, loader.Get()->done);
      });
}

}  // namespace parashard::python
