#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <memory>
#include <utility>

#include "gpu/cuda/loader.h"
#include "gpu/nccl/device_group.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

// A world's groups on one GPU, each made on first use. The GIL keeps the device to one thread.
struct DeviceGroups {
  const std::shared_ptr<World> world;
  const Device device;
  std::map<uint32_t, DeviceGroup> by_id;
};

// Each has its owner, the name of its type, its address and its shape.
using Tensors = std::vector<std::tuple<nb::object, std::string, uintptr_t, std::vector<int64_t>>>;

// Keeps `object` alive. Any thread may release it, without the GIL.
std::shared_ptr<const void> Keep(nb::handle object) {
  auto view = std::make_unique<Py_buffer>();
  PyBuffer_FillInfo(view.get(), object.ptr(), nullptr, 0, /*readonly=*/1, PyBUF_SIMPLE);
  return OwnView(std::move(view));
}

std::vector<Tensor> ToTensors(const Tensors& given) {
  std::vector<Tensor> tensors;
  for (const auto& [owner, type, address, shape] : given) {
    Tensor& tensor = tensors.emplace_back(Named<DataType>(kDataTypeNames, type), shape);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as numbers.
    tensor.data = {Keep(owner), reinterpret_cast<void*>(address),
                   tensor.count() * SizeOf(tensor.type)};
  }
  return tensors;
}

ForkGuarded<Task> StartOnDevice(const Closable<DeviceGroups>& self, uint32_t id,
                                std::string_view kind, const Tensors& inputs,
                                const Tensors& outputs, int64_t peer, std::string_view op,
                                uintptr_t stream) {
  const std::shared_ptr<DeviceGroups> groups = self.Get();
  World& world = *groups->world;
  Group& group = groups->by_id
                     .try_emplace(id, world, *Unwrap(world.Find(id)), groups->device,
                                  DeviceGroup::Checks::kEach)
                     .first->second;
  groups->device.UseStream(stream);
  return ForkGuarded<Task>(group.Start({.kind = Named<Operation::Kind>(Operation::kNames, kind),
                                        .inputs = ToTensors(inputs),
                                        .outputs = ToTensors(outputs),
                                        .peer = peer,
                                        .op = Named<ReduceOp>(kReduceOpNames, op)}));
}

}  // namespace

void DefineDeviceGroups(nb::module_& module) {
  nb::class_<Closable<DeviceGroups>>(module, "DeviceGroups")
      .def("__init__",
           [](Closable<DeviceGroups>* self, const WorldHandle& world_handle, int ordinal) {
             const absl::StatusOr<Device> device = OpenCudaDevice(ordinal);
             // Not the error for an unknown name, which NotFound would become.
             if (!device.ok()) Raise(Refused(device.status().message()));
             new (self) Closable<DeviceGroups>(
                 std::make_shared<DeviceGroups>(world_handle.Share(), *device));
           })
      .def("start", StartOnDevice)
      .def("close", &Closable<DeviceGroups>::Close);
}

}  // namespace parashard::python
