// Passes on a device. Tensors come as addresses, contiguous and of the right type, with the stream
// that they are used on. A pass's calls come one at a time.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "gpu/bags.h"
#include "gpu/split_pass.h"
#include "python/binding/parts.h"
#include "python/binding/pass_devices.h"
#include "python/binding/samples.h"

namespace parashard::python {
namespace {

template <typename T>
T* AtAddress(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// One call of a layer.
struct Call {
  uint64_t part;
  size_t table;
  Lookup lookup;
  Bags bags;
};

struct Passing {
  // An error of `work`, which needs the other trainers, ends the pass.
  absl::Status Together(const absl::Status& work) {
    if (place->Watch(work).ok()) return work;
    pass.reset();
    failure = Refused("the pass has failed: ", work.message());
    return work;
  }

  std::shared_ptr<Place> place;
  std::shared_ptr<Connection> connection;
  size_t tables;
  std::unique_ptr<SplitPass> pass;
  absl::Status failure;
  std::vector<RowSums> prepared;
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

Pass Begin(const PassDevice& device, const Tables& tables, const PassShape& shape,
           const InMemory& samples, size_t batch_size, const Closable<Planning>& ahead) {
  const auto kept = std::make_shared<const InMemory>(samples);
  Pass made(std::make_shared<Passing>(device.Get(), tables.Share(), shape.tables.size()));
  made.Use([&, plan = ahead.Get()](Passing& passing, const Interrupt& interrupt) {
    auto begun = SplitPass::Begin(*passing.place->ranks, passing.connection->tables, shape,
                                  {kept, kept->data->blocks, kept->order, batch_size}, plan.get(),
                                  interrupt);
    if (begun.ok()) passing.pass = std::move(*begun);
    return passing.place->Watch(begun.status());
  });
  return made;
}

Unforked<Call> Pool(const Pass& self, uintptr_t stream, size_t table, uintptr_t ids, size_t count,
                    std::optional<Key> padding, bool zeros, size_t bag_count, uintptr_t bounds,
                    uintptr_t weights, bool is_mean, bool is_sound, uintptr_t pooled) {
  const Bags::Shape shape{bag_count, AtAddress<int64_t>(bounds), AtAddress<float>(weights), is_mean,
                          is_sound};
  return Unforked<Call>(OnStream(
      self, stream,
      [&](Passing& passing, const Interrupt& interrupt) -> absl::StatusOr<std::shared_ptr<Call>> {
        PassCache& cache = passing.pass->cache();
        PS_ASSIGN_OR_RETURN(Lookup lookup,
                            cache.Locate(table, Borrowed(AtAddress<Key>(ids), count), padding));
        PS_ASSIGN_OR_RETURN(Bags bags, Bags::Of(cache.device(), lookup.indexes, shape));
        PS_RETURN_IF_ERROR(passing.Together(cache.Fetch(
            table, lookup, zeros ? Missing::kZeros : Missing::kInitialValue, interrupt)));
        bags.Pool(lookup.rows, cache.spec(table).dim, AtAddress<float>(pooled));
        PS_RETURN_IF_ERROR(cache.device().status());
        lookup.fetched = {};
        return std::make_shared<Call>(passing.pass->part(), table, std::move(lookup),
                                      std::move(bags));
      }));
}

// A call; the gradients by its result; its clicks, or 0; and how many bags share a click.
using Piece = std::tuple<const Unforked<Call>*, uintptr_t, uintptr_t, uint32_t>;

// Checks the next step, and tells no one.
void Prepare(const Pass& self, uintptr_t stream, const std::vector<Piece>& pieces) {
  std::vector<std::shared_ptr<Call>> calls;
  calls.reserve(pieces.size());
  for (const Piece& piece : pieces) calls.push_back(std::get<0>(piece)->Get());
  OnStream(self, stream, [&](Passing& passing, const Interrupt&) -> absl::Status {
    PassCache& cache = passing.pass->cache();
    passing.prepared.clear();
    std::vector<std::vector<RowSums>> parts(passing.tables);
    for (size_t i = 0; i < calls.size(); ++i) {
      auto& [part, table, lookup, bags] = *calls[i];
      if (part != passing.pass->part()) {
        return Refused("a gradient is for rows that an earlier step has returned to the servers");
      }
      const auto& [call, gradients, clicks, bags_per_click] = pieces[i];
      const kernels::Terms terms = bags.TermsOf(AtAddress<float>(gradients), cache.spec(table).dim,
                                                AtAddress<float>(clicks), bags_per_click);
      PS_ASSIGN_OR_RETURN(parts[table].emplace_back(), cache.Sum(table, lookup, terms));
    }
    std::vector<RowSums> sums(parts.size());
    for (size_t table = 0; table < parts.size(); ++table) {
      PS_ASSIGN_OR_RETURN(sums[table], cache.Merge(table, parts[table]));
    }
    passing.prepared = std::move(sums);
    return absl::OkStatus();
  });
}

void Meet(const Pass& self, uintptr_t stream, const std::vector<double>& rates) {
  OnStream(self, stream, [&](Passing& passing, const Interrupt& interrupt) {
    StepShare share{std::exchange(passing.prepared, {}), rates};
    return passing.Together(passing.pass->cache().Meet(std::move(share), interrupt).status());
  });
}

void Rest(const Pass& self, uintptr_t stream) {
  OnStream(self, stream, [](Passing& passing, const Interrupt& interrupt) {
    return passing.Together(passing.pass->cache().Rest(interrupt));
  });
}

// With no `scale`, the step is left out.
void Step(const Pass& self, uintptr_t stream, std::optional<float> scale) {
  OnStream(self, stream, [&](Passing& passing, const Interrupt& interrupt) {
    if (scale) PS_RETURN_IF_ERROR(passing.Together(passing.pass->cache().Step(*scale, interrupt)));
    return passing.Together(passing.pass->Advance(interrupt));
  });
}

}  // namespace

void DefinePasses(nb::module_& module) {
  module.def("begin_pass", Begin);
  nb::class_<Unforked<Call>>(module, "PassCall");  // NOLINT(bugprone-unused-raii)
  nb::class_<Pass>(module, "Pass")
      .def("is_split",
           [](const Pass& self) { return self.Get()->pass && self.Get()->pass->is_split(); })
      .def("pool", Pool, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("rest", Rest)
      .def("prepare", Prepare)
      .def("meet", Meet)
      .def("step", Step, nb::arg(), nb::arg().none())
      .def("end",
           [](const Pass& self, uintptr_t stream) {
             OnStream(self, stream, [](Passing& passing, const Interrupt& interrupt) {
               return passing.Together(passing.pass->End(interrupt));
             });
           })
      .def("close", &Pass::Close);
}

}  // namespace parashard::python
