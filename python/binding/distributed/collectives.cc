#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

// Arrays, each with the name of its type.
using Arrays = std::vector<std::pair<nb::object, std::string>>;

std::vector<Tensor> ToTensors(const Arrays& arrays) {
  std::vector<Tensor> tensors;
  for (const auto& [array, type] : arrays) {
    Tensor& tensor = tensors.emplace_back(Named<DataType>(kDataTypeNames, type));
    tensor.data = Borrow(array, &tensor.shape);
  }
  return tensors;
}

ForkGuarded<Task> Start(const WorldHandle& self, uint32_t group, std::string_view kind,
                        const Arrays& inputs, const Arrays& outputs, int64_t peer,
                        std::string_view op, std::string_view error) {
  Operation operation{.kind = Named<Operation::Kind>(Operation::kNames, kind),
                      .inputs = ToTensors(inputs),
                      .outputs = ToTensors(outputs),
                      .peer = peer,
                      .op = Named<ReduceOp>(kReduceOpNames, op),
                      .mistake = error.empty() ? absl::OkStatus() : Invalid(error)};
  return ForkGuarded<Task>(Unwrap(self.object().Find(group))->Start(std::move(operation)));
}

nb::tuple DescribeGroup(const Group& group) {
  return nb::make_tuple(group.id(), group.rank(), group.ranks());
}

}  // namespace

void DefineCollectives(nb::module_& module) {
  nb::class_<ForkGuarded<Task>>(module, "Task")
      .def("wait",
           [](const ForkGuarded<Task>& self) {
             const TaskPtr task = self.Get();
             Blocking([&](const Interrupt& interrupt) { return task->Wait(interrupt); });
           })
      .def("is_completed", [](const ForkGuarded<Task>& self) { return self.Get()->IsCompleted(); });

  nb::class_<WorldHandle>(module, "World")
      .def("__init__",
           [](WorldHandle* self, const std::string& master) {
             const PeerSettings settings =
                 Unwrap(PeerSettings::ForCollectives([&](const std::string& name) {
                   return name == "PADDLE_MASTER" && !master.empty() ? master
                                                                     : ProcessVariable(name);
                 }));
             new (self) WorldHandle([&](const Runtime& runtime, const Interrupt& interrupt) {
               return World::Join(runtime, settings, interrupt);
             });
           })
      .def("all", [](const WorldHandle& self) { return DescribeGroup(self.object().all()); })
      .def("new_group",
           [](const WorldHandle& self, const std::vector<int64_t>& ranks) {
             const uint32_t id = self.Use(
                 [&](World& world, const Interrupt& interrupt) -> absl::StatusOr<uint32_t> {
                   PS_ASSIGN_OR_RETURN(const Group* group, world.NewGroup(ranks, interrupt));
                   return group->id();
                 });
             return DescribeGroup(*Unwrap(self.object().Find(id)));
           })
      .def("peer_timeout",
           [](const WorldHandle& self) { return self.runtime().timeouts.peer.count(); })
      .def("start", Start)
      .def("close", &WorldHandle::Close);
}

}  // namespace parashard::python
