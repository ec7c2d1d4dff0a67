// Scoring with the models of jobs.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "common/io/s3/local_or_s3_file_system.h"
#include "common/text.h"
#include "dataset/features/raw_rows.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"
#include "python/binding/data/torch_modules.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"
#include "worker/checkpointing/stored_card.h"
#include "worker/scoring/predictor.h"

namespace parashard::python {
namespace {

// One version of a model. On followers, it may be used only through the client that made it.
struct Scorer {
  std::shared_ptr<const Predictor> predictor;
};

// `module` is empty for a built-in model.
LoadModule LoaderOf(const nb::bytes& module) {
  return module.size() == 0 ? nullptr : ModuleLoader(ToString(module), ".");
}

Scorer Load(const nb::bytes& path, const nb::bytes& module) {
  return {std::make_shared<Predictor>(
      Blocking([folder = ToString(path), load = LoaderOf(module)](const Interrupt& interrupt) {
        LocalOrS3FileSystem files;
        return Predictor::Load(files, folder, interrupt, load);
      }))};
}

Scorer OnFollowers(const Tables& tables, uint64_t version, const nb::bytes& module) {
  const LoadModule load = LoaderOf(module);
  return {std::make_shared<Predictor>(
      tables.Use([&](Connection& connection, const Interrupt& interrupt) {
        return Predictor::OnFollowers(connection.tables, version, interrupt, load);
      }))};
}

nb::tuple Features(const Scorer& self) {
  const ModelCard& card = self.predictor->card();
  nb::list dense;
  nb::list slots;
  if (TraitsOf(card.format).has_cells) {
    for (const std::string& name : card.schema.dense)
      dense.append(nb::make_tuple(ToBytes(name), 1));
  } else {
    for (const auto& [name, width] : card.schema.DenseSlots())
      dense.append(nb::make_tuple(ToBytes(name), width));
  }
  for (const Slot& slot : card.schema.slots) slots.append(ToBytes(slot.name));
  return nb::make_tuple(dense, slots, TraitsOf(card.format).names_its_slots);
}

Buffer Score(const Scorer& self, const Tables* followers, size_t size,
             std::vector<std::variant<double, std::string_view>> dense,
             std::vector<uint32_t> counts, std::vector<std::string_view> ids,
             std::vector<float> weights) {
  const RawRows rows{size, std::move(dense), std::move(counts), std::move(ids), std::move(weights)};
  const Predictor& predictor = *self.predictor;
  const auto score = [&](const Interrupt& interrupt) -> absl::StatusOr<Buffer> {
    PS_ASSIGN_OR_RETURN(
        Samples samples,
        rows.Parse(predictor.card().schema, predictor.card().format, predictor.card().spelling));
    PS_ASSIGN_OR_RETURN(const std::vector<double> scores,
                        predictor.Score(samples, /*threads=*/1, interrupt));
    return Buffer::CopyOf<double>(scores);
  };
  if (followers == nullptr) return Blocking(score);
  return followers->Use([&](Connection&, const Interrupt& interrupt) { return score(interrupt); });
}

// `name` is a namespace of the model, or a column that has one.
absl::StatusOr<std::string> FindNamespace(const Schema& schema, const std::string& name) {
  std::string wanted = CanonicalName(name);
  if (std::ranges::count(schema.slots, wanted, &Slot::name_space) > 0) return wanted;
  std::vector<std::string> known;
  for (const Slot& slot : schema.slots) {
    if (slot.name == wanted) return slot.name_space;
    if (std::ranges::count(known, Quoted(slot.name_space)) == 0)
      known.push_back(Quoted(slot.name_space));
  }
  return Invalid("the model has no namespace or sparse column ", Quoted(name),
                 known.empty() ? "" : ". It has the namespaces " + Listed(known));
}

Buffer HashForModel(const std::vector<std::string>& ids, const std::string& name,
                    const nb::bytes& path) {
  return Blocking([&, folder = ToString(path)](const Interrupt&) -> absl::StatusOr<Buffer> {
    LocalOrS3FileSystem files;
    PS_ASSIGN_OR_RETURN(const CheckpointReader checkpoint, CheckpointReader::Open(files, folder));
    PS_ASSIGN_OR_RETURN(const std::optional<ModelCard> card, ReadCard(checkpoint));
    if (!card) {
      return Invalid(checkpoint.folder(),
                     " holds no built-in model. For a model of your own, leave out `model`.");
    }
    PS_ASSIGN_OR_RETURN(const std::string name_space, FindNamespace(card->schema, name));
    const FeatureHasher hasher(name_space);
    std::vector<Key> keys;
    keys.reserve(ids.size());
    for (const std::string& id : ids) {
      const absl::StatusOr<Key> key = KeyOfId(Trim(id), hasher, card->format, card->spelling.rule);
      if (!key.ok()) return At(absl::StrCat("item ", keys.size()), key.status());
      keys.push_back(*key);
    }
    return Buffer::CopyOf<Key>(keys);
  });
}

}  // namespace

void DefinePredictors(nb::module_& module) {
  module.def("hash_for_model",
             [](const std::vector<nb::bytes>& ids, const std::string& name, const nb::bytes& path) {
               std::vector<std::string> texts;
               texts.reserve(ids.size());
               for (const nb::bytes& id : ids) texts.push_back(ToString(id));
               return HashForModel(texts, name, path);
             });
  nb::class_<Scorer>(module, "Scorer")
      .def_static("load", Load)
      .def_static("on_followers", OnFollowers)
      .def("features", Features)
      .def("label_count",
           [](const Scorer& self) { return self.predictor->card().spec.label_count(); })
      .def("score", Score, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace parashard::python
