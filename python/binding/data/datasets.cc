// Multislot, Parquet and Arrow files, in memory or as a stream.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/io/url.h"
#include "common/random.h"
#include "dataset/batch/sample_stream.h"
#include "dataset/batch/slot_batch.h"
#include "dataset/global_shuffle.h"
#include "python/binding/data/samples.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

nb::object ToPython(const SlotBatch& batch) {
  if (batch.size == 0) return nb::none();
  nb::list tags;
  for (const std::string& tag : batch.tags) tags.append(ToBytes(tag));
  return nb::make_tuple(batch.size, ToList({batch.dense, batch.ids, batch.offsets}),
                        batch.slot_ends, tags);
}

OrderedSamples Shuffled(const OrderedSamples& self, uint64_t seed) {
  return Blocking([&](const Interrupt&) -> absl::StatusOr<OrderedSamples> {
    return OrderedSamples{self.config, self.data, self.data->Order(Mix(seed))};
  });
}

// With `consumes`, nothing else uses the samples of `self`, so they need not be copied.
OrderedSamples GloballyShuffled(OrderedSamples& self, const WorldHandle& world_handle,
                                uint64_t seed, bool consumes) {
  return world_handle.Use(
      [&](World& world, const Interrupt& interrupt) -> absl::StatusOr<OrderedSamples> {
        const auto data = std::make_shared<Dataset>();
        if (consumes && self.data.use_count() == 1) {
          self.order.clear();
          data->blocks = std::move(self.data->blocks);
        } else {
          data->blocks = self.data->blocks;
        }
        PS_RETURN_IF_ERROR(
            GlobalShuffle(world.all(), data->blocks, self.config.empty, Mix(~seed), interrupt));
        return OrderedSamples{self.config, data, data->Order(Mix(seed))};
      });
}

nb::object BatchAt(const OrderedSamples& self, size_t first, size_t count) {
  return ToPython(Blocking([&](const Interrupt&) -> absl::StatusOr<SlotBatch> {
    if (first >= self.order.size()) return Invalid("there is no sample ", first);
    const auto samples =
        std::span(self.order).subspan(first, std::min(count, self.order.size() - first));
    return SlotBatch::Gather(self.data->blocks, samples, self.config.widths);
  }));
}

struct Streamer {
  explicit Streamer(const ReadConfig& config)
      : widths(config.widths), stream(config.shares, config.options) {}

  const std::vector<uint32_t> widths;
  SampleStream stream;
};

nb::object NextBatch(const Closable<Streamer>& self, size_t count) {
  return ToPython(self.Use([&](Streamer& streamer,
                               const Interrupt& interrupt) -> absl::StatusOr<SlotBatch> {
    PS_ASSIGN_OR_RETURN(const auto samples, streamer.stream.Next(count, interrupt));
    return samples.empty() ? SlotBatch()
                           : SlotBatch::Gather(streamer.stream.blocks(), samples, streamer.widths);
  }));
}

}  // namespace

void DefineDatasets(nb::module_& module) {
  module.def("is_url", [](const nb::bytes& path) { return IsUrl(ToString(path)); });

  nb::class_<ReadConfig>(module, "ReadConfig")
      .def(nb::init<const std::vector<nb::bytes>&,
                    const std::vector<std::pair<std::string, uint32_t>>&, const nb::bytes&,
                    const nb::bytes&, int, uint64_t, bool, bool, const nb::object&>());

  nb::class_<OrderedSamples>(module, "Samples")
      .def("size", [](const OrderedSamples& self) { return self.order.size(); })
      .def("bad_rows",
           [](const OrderedSamples& self) {
             const Dataset& data = *self.data;
             return nb::make_tuple(
                 data.bad_row_count,
                 ToBytes(data.first_bad_rows.empty() ? "" : data.first_bad_rows[0]));
           })
      .def("shuffled", Shuffled)
      .def("globally_shuffled", GloballyShuffled)
      .def("batch", BatchAt);

  nb::class_<Closable<Loader>>(module, "Loader")
      .def("__init__",
           [](Closable<Loader>* self, const ReadConfig& config) {
             new (self) Closable<Loader>(std::make_shared<Loader>(config));
           })
      .def("wait",
           [](const Closable<Loader>& self) {
             return self.Use([](Loader& loader,
                                const Interrupt& interrupt) -> absl::StatusOr<OrderedSamples> {
               PS_RETURN_IF_ERROR(loader.done.Wait(interrupt));
               return OrderedSamples{loader.config, loader.data, loader.data->Order(std::nullopt)};
             });
           })
      .def("close", &Closable<Loader>::Close);

  nb::class_<Closable<Streamer>>(module, "Stream")
      .def("__init__",
           [](Closable<Streamer>* self, const ReadConfig& config) {
             new (self) Closable<Streamer>(std::make_shared<Streamer>(config));
           })
      .def("next", NextBatch)
      .def("bad_rows",
           [](const Closable<Streamer>& self) {
             const SampleStream& stream = self.Get()->stream;
             return nb::make_tuple(stream.bad_row_count(), ToBytes(stream.first_bad_row()));
           })
      .def("close", &Closable<Streamer>::Close);
}

}  // namespace parashard::python
