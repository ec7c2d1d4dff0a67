// Passes on a device. Tensors come as addresses, of the right type, with the stream that they are
// used on. A pass's calls come one at a time.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "gpu/pass/split_pass.h"
#include "python/binding/data/samples.h"
#include "python/binding/gpu/pass_devices.h"
#include "python/binding/support/parts.h"

namespace parashard::python {
namespace {

template <typename T>
T* AtAddress(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Some calls of layers that were looked up together.
struct Calls {
  uint64_t part;
  std::vector<Lookup> lookups;
};

struct Passing {
  // An error of `work`, which needs the other trainers, ends the pass.
  absl::Status Together(const absl::Status& work) {
    if (place->Watch(work).ok()) return work;
    // A SplitPass gives this error only once it has written the rows back.
    has_written_back = absl::IsResourceExhausted(work);
    pass.reset();
    failure = Refused("the pass has failed: ", work.message());
    return work;
  }
  // In the midst of a step, a lack of memory is like any other failure of the device.
  absl::Status InStep(const absl::Status& work) {
    return Together(absl::IsResourceExhausted(work) ? absl::InternalError(work.message()) : work);
  }

  std::shared_ptr<Place> place;
  std::shared_ptr<Connection> connection;
  std::unique_ptr<SplitPass> pass;
  absl::Status failure;
  bool has_written_back = false;
};
using Pass = Closable<Passing>;

template <typename Body>
auto OnStream(const Pass& self, uintptr_t stream, Body body) {
  return self.Use(
      [&](Passing& passing, const Interrupt& interrupt) -> decltype(body(passing, interrupt)) {
        PS_RETURN_IF_ERROR(passing.failure);
        passing.place->ranks->device().UseStream(stream);
        return body(passing, interrupt);
      });
}

BatchPlan Share(const InMemory& samples, size_t batch_size) {
  const auto kept = std::make_shared<const InMemory>(samples);
  return {kept, kept->data->blocks, kept->order, {batch_size}};
}

Pass Begin(const PassDevice& device, const Tables& tables, const PassShape& shape,
           const InMemory& samples, size_t batch_size, const Closable<Planning>& ahead) {
  Pass made(std::make_shared<Passing>(device.Get(), tables.Share()));
  made.Use([&, shared = Share(samples, batch_size), plan = ahead.Get()](
               Passing& passing, const Interrupt& interrupt) {
    Place& place = *passing.place;
    auto begun = SplitPass::Begin(*place.ranks, passing.connection->tables, place.carryover, shape,
                                  shared, plan.get(), interrupt);
    if (begun.ok()) passing.pass = std::move(*begun);
    return place.Watch(begun.status());
  });
  return made;
}

// The fields of a Feature, with those of its bags in their place.
using GivenFeature = std::tuple<size_t, uintptr_t, size_t, size_t, size_t, size_t, uintptr_t, bool,
                                std::optional<Key>, uintptr_t, bool, uintptr_t>;

absl::StatusOr<Feature> FeatureOf(const GivenFeature& given) {
  const auto& [table, ids, id_stride, id_count, bags, bag_size, offsets, has_last_offset, padding,
               weights, is_mean, pooled] = given;
  if (std::max(id_count, bags) > kMostItems) return Invalid("a call has over 2^31 ids or bags");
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

Unforked<Calls> Pool(const Pass& self, uintptr_t stream, const std::vector<GivenFeature>& given,
                     bool zeros, bool checks) {
  std::vector<Feature> features;
  features.reserve(given.size());
  for (const GivenFeature& one : given) features.push_back(Unwrap(FeatureOf(one)));
  return Unforked<Calls>(OnStream(
      self, stream,
      [&](Passing& passing, const Interrupt& interrupt) -> absl::StatusOr<std::shared_ptr<Calls>> {
        PassCache& cache = passing.pass->cache();
        if (checks) cache.DeferFaults();
        PS_ASSIGN_OR_RETURN(Lookups lookups, cache.Locate(features));
        const absl::Status fetched =
            cache.Fetch(lookups, zeros ? OnMissing::kZeros : OnMissing::kInitialValue, interrupt);
        PS_RETURN_IF_ERROR(absl::IsResourceExhausted(fetched) ? fetched
                                                              : passing.Together(fetched));
        if (checks) PS_RETURN_IF_ERROR(cache.CheckLookups());
        return std::make_shared<Calls>(passing.pass->part(), std::move(lookups.each));
      }));
}

// A call's place among its Calls; the gradients by its result, and their two strides; and whether
// they add to earlier ones.
using GivenGradients = std::tuple<size_t, uintptr_t, size_t, size_t, bool>;

void Keep(const Pass& self, uintptr_t stream, const Unforked<Calls>& own,
          const std::vector<GivenGradients>& given) {
  OnStream(self, stream, [&, calls = own.Get()](Passing& passing, const Interrupt&) {
    std::vector<Lookup*> lookups;
    std::vector<PooledGradients> gradients;
    for (const auto& [place, values, row_stride, column_stride, adds] : given) {
      lookups.push_back(&calls->lookups.at(place));
      if (!adds) lookups.back()->DropGradients();
      gradients.push_back({AtAddress<float>(values), row_stride, column_stride});
    }
    return Lookup::Keep(passing.place->ranks->device(), lookups, gradients);
  });
}

void CopyGradients(const Pass& self, uintptr_t stream, const Unforked<Calls>& own, size_t place,
                   uintptr_t out) {
  OnStream(self, stream, [&, calls = own.Get()](Passing& passing, const Interrupt&) {
    return calls->lookups.at(place).CopyGradients(passing.place->ranks->device(),
                                                  AtAddress<float>(out));
  });
}

// A call's Calls and place; its clicks, or 0; and how many bags share a click.
using Piece = std::tuple<const Unforked<Calls>*, size_t, uintptr_t, uint32_t>;

// Checks the next step, and tells no one. The clicks must last until it is taken.
void Prepare(const Pass& self, uintptr_t stream, const std::vector<Piece>& pieces) {
  std::vector<std::shared_ptr<Calls>> owners;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const bool is_as_before = i > 0 && std::get<0>(pieces[i]) == std::get<0>(pieces[i - 1]);
    owners.push_back(is_as_before ? owners.back() : std::get<0>(pieces[i])->Get());
  }
  OnStream(self, stream, [&](Passing& passing, const Interrupt&) -> absl::Status {
    std::vector<IdList> lists;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const auto& [unused, place, clicks, bags_per_click] = pieces[i];
      Lookup& lookup = owners[i]->lookups.at(place);
      if (owners[i]->part != passing.pass->part()) {
        return Refused("a gradient is for rows that an earlier step has returned to the servers");
      }
      if (!lookup.has_gradients()) return Refused("a gradient is from a backward pass that failed");
      lists.push_back(lookup.TakeGradients(AtAddress<float>(clicks), bags_per_click));
    }
    return passing.pass->cache().Prepare(std::move(lists), {}, PassCache::Checks::kAll);
  });
}

// Gives whether the step must be repeated, as a trainer lacks memory.
bool Meet(const Pass& self, uintptr_t stream, const std::vector<double>& rates, bool lacks_memory,
          bool can_repeat) {
  return OnStream(
      self, stream, [&](Passing& passing, const Interrupt& interrupt) -> absl::StatusOr<bool> {
        const absl::StatusOr<Meeting> meeting = passing.pass->Meet(
            {.rates = rates, .lacks_memory = lacks_memory, .can_repeat = can_repeat}, interrupt);
        PS_RETURN_IF_ERROR(passing.Together(meeting.status()));
        return meeting->lacks_memory;
      });
}

void Rest(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](Passing& passing, const Interrupt& interrupt) {
    return passing.Together(passing.pass->cache().Rest(interrupt));
  });
}

void Send(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](Passing& passing, const Interrupt&) {
    return passing.InStep(passing.pass->cache().Send());
  });
}

// With no `scale`, the step is left out.
void Step(const Pass& self, uintptr_t stream, std::optional<float> scale) {
  OnStream(self, stream, [&](Passing& passing, const Interrupt& interrupt) {
    if (scale) PS_RETURN_IF_ERROR(passing.InStep(passing.pass->cache().Step(*scale, 1, interrupt)));
    return passing.Together(passing.pass->Advance(interrupt));
  });
}

// Gives the fault of a lookup that no step has checked, once the rows are back.
void End(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](Passing& passing, const Interrupt& interrupt) {
    passing.pass->cache().DeferFaults();
    absl::Status lookups = passing.pass->cache().TakeDeferred();
    PS_RETURN_IF_ERROR(passing.Together(passing.pass->End(interrupt)));
    passing.has_written_back = true;
    return lookups;
  });
}

}  // namespace

void DefinePasses(nb::module_& module) {
  module.def("begin_pass", Begin);
  nb::class_<Unforked<Calls>>(module, "PassCalls");  // NOLINT(bugprone-unused-raii)
  nb::class_<Pass>(module, "Pass")
      .def("is_split",
           [](const Pass& self) { return self.Get()->pass && self.Get()->pass->is_split(); })
      .def("has_written_back", [](const Pass& self) { return self.Get()->has_written_back; })
      .def("rewind",
           [](const Pass& self, const InMemory& samples, size_t batch_size) {
             if (const auto& pass = self.Get()->pass) pass->Rewind(Share(samples, batch_size));
           })
      .def("pool", Pool)
      .def("keep", Keep)
      .def("copy_gradients", CopyGradients)
      .def("rest", Rest)
      .def("prepare", Prepare)
      .def("meet", Meet)
      .def("send", Send)
      .def("step", Step, nb::arg(), nb::arg().none())
      .def("end", End)
      .def("close", &Pass::Close);
}

}  // namespace parashard::python
