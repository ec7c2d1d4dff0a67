#include "python/binding/data/torch_modules.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/binding/module.h"
#include "python/binding/support/callbacks.h"

namespace parashard::python {
namespace {

// The module may keep what it is given, so it gets copies.
template <typename T>
nb::object CopyToPython(const std::vector<T>& values) {
  return nb::cast(Buffer::CopyOf<T>(values), nb::rv_policy::copy);
}

std::vector<float> CopyFromPython(nb::handle array) {
  const Buffer view = Borrow(array);
  return {view.As<float>().begin(), view.As<float>().end()};
}

nb::str ToText(std::string_view bytes) {
  return nb::str(ToBytes(bytes).attr("decode")("utf-8", "replace"));
}

// The fields of parashard.torch.Features.
nb::dict DescribeFeatures(const ModelCard& card) {
  nb::list dense;
  for (const std::string& name : card.schema.dense) dense.append(ToText(name));
  nb::list slots;
  for (const Slot& slot : card.Inputs().slots) slots.append(ToText(slot.name));
  nb::dict features;
  features["dense"] = nb::tuple(dense);
  features["slots"] = nb::tuple(slots);
  features["dim"] = card.spec.dim;
  features["labels"] = card.spec.label_count();
  features["hidden"] = nb::tuple(nb::cast(card.spec.hidden));
  features["dropout"] = card.spec.dropout;
  return features;
}

class TorchModule final : public TrainableModel {
 public:
  explicit TorchModule(const nb::object& runner) : runner_(runner) {
    using Described = std::vector<std::tuple<std::string, std::vector<uint64_t>, bool>>;
    for (const auto& [name, shape, is_trained] : nb::cast<Described>(runner_.Call("describe")))
      tensors_.push_back({name, shape, is_trained});
  }

  std::vector<TensorInfo> tensors() const override { return tensors_; }

  absl::StatusOr<BatchRows> InitialValues() override {
    return InPython([&]() -> absl::StatusOr<BatchRows> {
      BatchRows values(1);
      for (const nb::handle table : runner_.Call("initial_values"))
        values.push_back(CopyFromPython(table));
      return values;
    });
  }

  absl::Status Forward(const Batch& batch, const BatchRows& rows) override {
    outputs_.clear();
    if (batch.size() == 0) return absl::OkStatus();
    return InPython([&] {
      outputs_ = CopyFromPython(runner_.Call("score", FeaturesOf(batch), TablesOf(rows)));
      return absl::OkStatus();
    });
  }

  absl::Status ForwardAndBackward(const Batch& batch, const BatchRows& rows, uint64_t seed,
                                  BatchRows& gradients) override {
    outputs_.clear();
    gradients.assign(rows.size(), {});
    const auto learn = [&] {
      const nb::object learnt =
          runner_.Call("learn", FeaturesOf(batch), TablesOf(rows), CopyToPython(batch.labels),
                       CopyToPython(batch.more_labels), CopyToPython(batch.weights), seed);
      outputs_ = CopyFromPython(learnt[0]);
      for (size_t table = 0; table < rows.size(); ++table)
        gradients[table] = CopyFromPython(learnt[table + 1]);
      return absl::OkStatus();
    };
    if (batch.size() > 0) PS_RETURN_IF_ERROR(InPython(learn));
    for (size_t table = 0; table < rows.size(); ++table)
      gradients[table].resize(rows[table].size());
    return absl::OkStatus();
  }

  std::span<const float> outputs() const override { return outputs_; }
  ThreadPool& pool() override { return pool_; }

 private:
  static nb::tuple FeaturesOf(const Batch& batch) {
    return nb::make_tuple(batch.size(), CopyToPython(batch.dense), CopyToPython(batch.offsets),
                          CopyToPython(batch.rows), CopyToPython(batch.row_weights));
  }

  static nb::list TablesOf(const BatchRows& rows) {
    nb::list tables;
    for (const std::vector<float>& table : rows) tables.append(CopyToPython(table));
    return tables;
  }

  const Held runner_;
  std::vector<TensorInfo> tensors_;
  std::vector<float> outputs_;
  ThreadPool pool_{1};  // PyTorch's own threads have the cores.
};

}  // namespace

LoadModule ModuleLoader(const std::string& module, const std::string& folder) {
  return [module, folder](const ModelCard& card, uint64_t seed, int threads) {
    return InPython([&]() -> absl::StatusOr<std::unique_ptr<TrainableModel>> {
      const nb::object runner = nb::module_::import_("parashard.torch._job_module").attr("Runner");
      return std::make_unique<TorchModule>(CallOrPark(
          runner,
          nb::make_tuple(ToBytes(module), ToBytes(folder), DescribeFeatures(card),
                         ToText(card.spec.args), card.spec.loss == Loss::kSquared, seed, threads)));
    });
  };
}

}  // namespace parashard::python
