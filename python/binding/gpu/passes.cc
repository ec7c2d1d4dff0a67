// GPU passes. Tensors come as addresses, already of the right type, with the stream that they are
// used on. Python makes one call on a pass at a time.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "gpu/pass/split_pass.h"
#include "python/binding/data/samples.h"
#include "python/binding/gpu/pass_devices.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

template <typename T>
T* AtAddress(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Some calls of layers that were looked up together.
struct LookupGroup {
  uint64_t part;
  std::vector<Lookup> lookups;
};

struct PassState {
  // Takes the status of a collective operation, and returns it. An error ends the pass.
  absl::Status EndOnError(const absl::Status& work) {
    if (device_state->AbortIfLocal(work).ok()) return work;
    // A SplitPass gives this error only once it has written the rows back.
    has_written_back = absl::IsResourceExhausted(work);
    pass.reset();
    failure = Refused("the pass has failed: ", work.message());
    return work;
  }
  // In the midst of a step, a lack of memory is like any other failure of the device.
  absl::Status EndOnStepError(const absl::Status& work) {
    return EndOnError(absl::IsResourceExhausted(work) ? absl::InternalError(work.message()) : work);
  }

  std::shared_ptr<DeviceState> device_state;
  std::shared_ptr<Connection> connection;
  std::unique_ptr<SplitPass> pass;
  absl::Status failure;
  bool has_written_back = false;
};
using Pass = Closable<PassState>;

template <typename Body>
auto OnStream(const Pass& self, uintptr_t stream, Body body) {
  return self.Use(
      [&](PassState& state, const Interrupt& interrupt) -> decltype(body(state, interrupt)) {
        PS_RETURN_IF_ERROR(state.failure);
        state.device_state->ranks->device().UseStream(stream);
        return body(state, interrupt);
      });
}

BatchPlan PlanOf(const OrderedSamples& samples, size_t batch_size) {
  const auto kept = std::make_shared<const OrderedSamples>(samples);
  return {kept, kept->data->blocks, kept->order, {batch_size}};
}

Pass Begin(const PassDevice& device, const Tables& tables, const PassShape& shape,
           const OrderedSamples& samples, size_t batch_size,
           const Closable<AsyncWorkingSet>& ahead) {
  Pass made(std::make_shared<PassState>(device.Get(), tables.Share()));
  made.Use([&, shared = PlanOf(samples, batch_size), plan = ahead.Get()](
               PassState& state, const Interrupt& interrupt) {
    DeviceState& device_state = *state.device_state;
    auto begun = SplitPass::Begin(*device_state.ranks, state.connection->tables,
                                  device_state.carryover, shape, shared, plan.get(), interrupt);
    if (begun.ok()) state.pass = std::move(*begun);
    return device_state.AbortIfLocal(begun.status());
  });
  return made;
}

// The fields of a Feature, with those of its bags inlined.
using GivenFeature = std::tuple<size_t, uintptr_t, size_t, size_t, size_t, size_t, uintptr_t, bool,
                                std::optional<Key>, uintptr_t, bool, uintptr_t>;

absl::StatusOr<Feature> FeatureOf(const GivenFeature& given) {
  const auto& [table, ids, id_stride, id_count, bags, bag_size, offsets, has_last_offset, padding,
               weights, is_mean, pooled] = given;
  if (std::max(id_count, bags) > kMaxItems) return Invalid("a call has over 2^31 ids or bags");
  return Feature{
      .table = table,
      .ids = AtAddress<Key>(ids),
      .id_stride = id_stride,
      .bags = {static_cast<uint32_t>(id_count), static_cast<uint32_t>(bags),
               static_cast<uint32_t>(bag_size), AtAddress<int64_t>(offsets), has_last_offset},
      .padding = padding,
      .weights = AtAddress<float>(weights),
      .is_mean = is_mean,
      .pooled = AtAddress<float>(pooled)};
}

ForkGuarded<LookupGroup> Pool(const Pass& self, uintptr_t stream,
                              const std::vector<GivenFeature>& given, bool zeros, bool checks) {
  std::vector<Feature> features;
  features.reserve(given.size());
  for (const GivenFeature& one : given) features.push_back(Unwrap(FeatureOf(one)));
  return ForkGuarded<LookupGroup>(OnStream(
      self, stream,
      [&](PassState& state,
          const Interrupt& interrupt) -> absl::StatusOr<std::shared_ptr<LookupGroup>> {
        PassCache& cache = state.pass->cache();
        if (checks) cache.DeferFaults();
        PS_ASSIGN_OR_RETURN(Lookups lookups, cache.Locate(features));
        const absl::Status fetched =
            cache.Fetch(lookups, zeros ? OnMissing::kZeros : OnMissing::kInitialValue, interrupt);
        PS_RETURN_IF_ERROR(absl::IsResourceExhausted(fetched) ? fetched
                                                              : state.EndOnError(fetched));
        if (checks) PS_RETURN_IF_ERROR(cache.CheckLookups());
        return std::make_shared<LookupGroup>(state.pass->part(), std::move(lookups.each));
      }));
}

// A call's index in its LookupGroup; the gradients of its result, and their two strides; and
// whether they add to earlier ones.
using GivenGradients = std::tuple<size_t, uintptr_t, size_t, size_t, bool>;

void KeepLookups(const Pass& self, uintptr_t stream, const ForkGuarded<LookupGroup>& own,
                 const std::vector<GivenGradients>& given) {
  OnStream(self, stream, [&, calls = own.Get()](PassState& state, const Interrupt&) {
    std::vector<Lookup*> lookups;
    std::vector<PooledGradients> gradients;
    for (const auto& [index, values, row_stride, column_stride, adds] : given) {
      lookups.push_back(&calls->lookups.at(index));
      if (!adds) lookups.back()->DropGradients();
      gradients.push_back({AtAddress<float>(values), row_stride, column_stride});
    }
    return Lookup::Keep(state.device_state->ranks->device(), lookups, gradients);
  });
}

void CopyGradients(const Pass& self, uintptr_t stream, const ForkGuarded<LookupGroup>& own,
                   size_t index, uintptr_t out) {
  OnStream(self, stream, [&, calls = own.Get()](PassState& state, const Interrupt&) {
    return calls->lookups.at(index).CopyGradients(state.device_state->ranks->device(),
                                                  AtAddress<float>(out));
  });
}

// A call's LookupGroup and index; its clicks, or 0; and how many bags share a click.
using StepInput = std::tuple<const ForkGuarded<LookupGroup>*, size_t, uintptr_t, uint32_t>;

// Validates the next step locally. The clicks must stay valid until the step is taken.
void Prepare(const Pass& self, uintptr_t stream, const std::vector<StepInput>& inputs) {
  std::vector<std::shared_ptr<LookupGroup>> owners;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_as_before = i > 0 && std::get<0>(inputs[i]) == std::get<0>(inputs[i - 1]);
    owners.push_back(is_as_before ? owners.back() : std::get<0>(inputs[i])->Get());
  }
  OnStream(self, stream, [&](PassState& state, const Interrupt&) -> absl::Status {
    std::vector<IdList> lists;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [unused, index, clicks, bags_per_click] = inputs[i];
      Lookup& lookup = owners[i]->lookups.at(index);
      if (owners[i]->part != state.pass->part()) {
        return Refused("a gradient is for rows that an earlier step has returned to the servers");
      }
      if (!lookup.has_gradients()) return Refused("a gradient is from a backward pass that failed");
      lists.push_back(lookup.TakeGradients(AtAddress<float>(clicks), bags_per_click));
    }
    return state.pass->cache().Prepare(std::move(lists), {}, PassCache::Checks::kAll);
  });
}

// Waits until all trainers have reached the step. Returns whether it must be repeated, as one of
// them lacks memory.
bool Barrier(const Pass& self, uintptr_t stream, const std::vector<double>& rates,
             bool lacks_memory, bool can_repeat) {
  return OnStream(
      self, stream, [&](PassState& state, const Interrupt& interrupt) -> absl::StatusOr<bool> {
        const absl::StatusOr<StepAgreement> result = state.pass->AgreeOnStep(
            {.rates = rates, .lacks_memory = lacks_memory, .can_repeat = can_repeat}, interrupt);
        PS_RETURN_IF_ERROR(state.EndOnError(result.status()));
        return result->lacks_memory;
      });
}

void ServeLookups(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](PassState& state, const Interrupt& interrupt) {
    return state.EndOnError(state.pass->cache().ServeLookups(interrupt));
  });
}

void Send(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](PassState& state, const Interrupt&) {
    return state.EndOnStepError(state.pass->cache().Send());
  });
}

// With no `scale`, the step is left out.
void Step(const Pass& self, uintptr_t stream, std::optional<float> scale) {
  OnStream(self, stream, [&](PassState& state, const Interrupt& interrupt) {
    if (scale)
      PS_RETURN_IF_ERROR(state.EndOnStepError(state.pass->cache().Step(*scale, 1, interrupt)));
    return state.EndOnError(state.pass->Advance(interrupt));
  });
}

// Writes the rows back, and then returns the error of any lookup that no step has checked.
void End(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](PassState& state, const Interrupt& interrupt) {
    state.pass->cache().DeferFaults();
    absl::Status lookups = state.pass->cache().TakeDeferred();
    PS_RETURN_IF_ERROR(state.EndOnError(state.pass->End(interrupt)));
    state.has_written_back = true;
    return lookups;
  });
}

}  // namespace

void DefinePasses(nb::module_& module) {
  module.def("begin_pass", Begin);
  nb::class_<ForkGuarded<LookupGroup>>(module, "PassCalls");  // NOLINT(bugprone-unused-raii)
  nb::class_<Pass>(module, "Pass")
      .def("is_split",
           [](const Pass& self) { return self.Get()->pass && self.Get()->pass->is_split(); })
      .def("has_written_back", [](const Pass& self) { return self.Get()->has_written_back; })
      .def("rewind",
           [](const Pass& self, const OrderedSamples& samples, size_t batch_size) {
             if (const auto& pass = self.Get()->pass) pass->Rewind(PlanOf(samples, batch_size));
           })
      .def("pool", Pool)
      .def("keep", KeepLookups)
      .def("copy_gradients", CopyGradients)
      .def("serve_lookups", ServeLookups)
      .def("prepare", Prepare)
      .def("barrier", Barrier)
      .def("send", Send)
      .def("step", Step, nb::arg(), nb::arg().none())
      .def("end", End)
      .def("close", &Pass::Close);
}

}  // namespace parashard::python
