// Scoring with the built-in models.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "dataset/raw_rows.h"
#include "python/binding/frames.h"
#include "python/binding/module.h"
#include "python/binding/parts.h"
#include "worker/predictor.h"

namespace parashard::python {
namespace {

// One version of a model. On followers, it may be used only through the client that made it.
struct Scorer {
  std::shared_ptr<const Predictor> predictor;
};

Scorer Load(const nb::bytes& path) {
  return {
      std::make_shared<Predictor>(Blocking([folder = ToString(path)](const Interrupt& interrupt) {
        PosixFileSystem files;
        return Predictor::Load(files, folder, interrupt);
      }))};
}

Scorer OnFollowers(const Tables& tables, uint64_t version) {
  return {std::make_shared<Predictor>(
      tables.Use([&](Connection& connection, const Interrupt& interrupt) {
        return Predictor::OnFollowers(connection.tables, version, interrupt);
      }))};
}

nb::tuple Features(const Scorer& self) {
  const ModelCard& card = self.predictor->card();
  nb::list dense;
  nb::list slots;
  if (HasCells(card.format)) {
    for (const std::string& name : card.schema.dense)
      dense.append(nb::make_tuple(ToBytes(name), 1));
  } else {
    for (const auto& [name, width] : card.schema.DenseSlots())
      dense.append(nb::make_tuple(ToBytes(name), width));
  }
  for (const Slot& slot : card.schema.slots) slots.append(ToBytes(slot.name));
  return nb::make_tuple(dense, slots, NamesItsSlots(card.format));
}

Buffer Score(const Scorer& self, const Tables* followers, size_t size,
             std::vector<std::string> dense, std::vector<uint32_t> counts,
             std::vector<std::string> ids, std::vector<float> weights) {
  const RawRows rows{size, std::move(dense), std::move(counts), std::move(ids), std::move(weights)};
  const Predictor& predictor = *self.predictor;
  const auto score = [&](const Interrupt& interrupt) -> absl::StatusOr<Buffer> {
    PS_ASSIGN_OR_RETURN(Samples samples,
                        rows.Parse(predictor.card().schema, predictor.card().format));
    PS_ASSIGN_OR_RETURN(const std::vector<double> scores,
                        predictor.Score(samples, /*threads=*/1, interrupt));
    return Buffer::CopyOf<double>(scores);
  };
  if (followers == nullptr) return Blocking(score);
  return followers->Use([&](Connection&, const Interrupt& interrupt) { return score(interrupt); });
}

}  // namespace

void DefinePredictors(nb::module_& module) {
  nb::class_<Scorer>(module, "Scorer")
      .def_static("load", Load)
      .def_static("on_followers", OnFollowers)
      .def("features", Features)
      .def("score", Score, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace parashard::python
