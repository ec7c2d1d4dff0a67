// Multislot files, in memory or as a stream.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/random.h"
#include "dataset/batch/sample_stream.h"
#include "dataset/batch/slot_batch.h"
#include "dataset/global_shuffle.h"
#include "python/binding/data/samples.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/parts.h"

namespace parashard::python {
namespace {

nb::object ToPython(const SlotBatch& batch) {
  if (batch.size == 0) return nb::none();
  nb::list tags;
  for (const std::string& tag : batch.tags) tags.append(ToBytes(tag));
  return nb::make_tuple(batch.size, ToList({batch.dense, batch.ids, batch.offsets}),
                        batch.slot_ends, tags);
}

InMemory Shuffled(const InMemory& self, uint64_t seed) {
  return Blocking([&](const Interrupt&) -> absl::StatusOr<InMemory> {
    return InMemory{self.reading, self.data, self.data->Order(Mix(seed))};
  });
}

// With `consumes`, nothing else uses the samples of `self`, so they need not be copied.
InMemory ShuffledAmong(InMemory& self, const Member& member, uint64_t seed, bool consumes) {
  return member.Use([&](World& world, const Interrupt& interrupt) -> absl::StatusOr<InMemory> {
    const auto data = std::make_shared<Dataset>();
    if (consumes && self.data.use_count() == 1) {
      self.order.clear();
      data->blocks = std::move(self.data->blocks);
    } else {
      data->blocks = self.data->blocks;
    }
    PS_RETURN_IF_ERROR(
        ShuffleAmong(world.all(), data->blocks, self.reading.empty, Mix(~seed), interrupt));
    return InMemory{self.reading, data, data->Order(Mix(seed))};
  });
}

nb::object BatchAt(const InMemory& self, size_t first, size_t count) {
  return ToPython(Blocking([&](const Interrupt&) -> absl::StatusOr<SlotBatch> {
    if (first >= self.order.size()) return Invalid("there is no sample ", first);
    const auto samples =
        std::span(self.order).subspan(first, std::min(count, self.order.size() - first));
    return SlotBatch::Gather(self.data->blocks, samples, self.reading.widths);
  }));
}

struct Streaming {
  explicit Streaming(const Reading& reading)
      : widths(reading.widths), stream(reading.shares, reading.options) {}

  const std::vector<uint32_t> widths;
  SampleStream stream;
};

nb::object NextBatch(const Closable<Streaming>& self, size_t count) {
  return ToPython(
      self.Use([&](Streaming& streaming, const Interrupt& interrupt) -> absl::StatusOr<SlotBatch> {
        PS_ASSIGN_OR_RETURN(const auto samples, streaming.stream.Next(count, interrupt));
        return samples.empty()
                   ? SlotBatch()
                   : SlotBatch::Gather(streaming.stream.blocks(), samples, streaming.widths);
      }));
}

}  // namespace

void DefineDatasets(nb::module_& module) {
  module.def("is_remote", [](const nb::bytes& path) { return IsRemote(ToString(path)); });

  nb::class_<Reading>(module, "Reading")
      .def(nb::init<const std::vector<nb::bytes>&,
                    const std::vector<std::pair<std::string, uint32_t>>&, const nb::bytes&,
                    const nb::bytes&, int, uint64_t, bool, bool>());

  nb::class_<InMemory>(module, "Samples")
      .def("size", [](const InMemory& self) { return self.order.size(); })
      .def("bad_rows",
           [](const InMemory& self) {
             const Dataset& data = *self.data;
             return nb::make_tuple(
                 data.bad_row_count,
                 ToBytes(data.first_bad_rows.empty() ? "" : data.first_bad_rows[0]));
           })
      .def("shuffled", Shuffled)
      .def("shuffled_among", ShuffledAmong)
      .def("batch", BatchAt);

  nb::class_<Closable<Loading>>(module, "Loading")
      .def("__init__",
           [](Closable<Loading>* self, const Reading& reading) {
             new (self) Closable<Loading>(std::make_shared<Loading>(reading));
           })
      .def("wait",
           [](const Closable<Loading>& self) {
             return self.Use([](Loading& loading,
                                const Interrupt& interrupt) -> absl::StatusOr<InMemory> {
               PS_RETURN_IF_ERROR(loading.done.Wait(interrupt));
               return InMemory{loading.reading, loading.data, loading.data->Order(std::nullopt)};
             });
           })
      .def("close", &Closable<Loading>::Close);

  nb::class_<Closable<Streaming>>(module, "Stream")
      .def("__init__",
           [](Closable<Streaming>* self, const Reading& reading) {
             new (self) Closable<Streaming>(std::make_shared<Streaming>(reading));
           })
      .def("next", NextBatch)
      .def("bad_rows",
           [](const Closable<Streaming>& self) {
             const SampleStream& stream = self.Get()->stream;
             return nb::make_tuple(stream.bad_row_count(), ToBytes(stream.first_bad_row()));
           })
      .def("close", &Closable<Streaming>::Close);
}

}  // namespace parashard::python
