#include "model/carry_over.h"

#include <algorithm>
#include <span>
#include <utility>

#include "common/text.h"

namespace parashard {
namespace {

// For the model of one label.
void CarryBuiltIn(const ModelSpec& spec, const Schema& old, const float* from,
                  const Schema& revised, float* to) {
  const ModelLayout before(spec, old);
  const ModelLayout after(spec, revised);
  const size_t factors = after.factors;
  std::fill_n(to, after.dense_size, 0.0F);
  to[after.bias] = from[before.bias];
  const auto carry_inputs = [&](size_t was, size_t is, size_t count) {
    for (size_t unit = 0; spec.has_network() && unit < spec.hidden[0]; ++unit) {
      std::copy_n(from + before.layers[0].weights + unit * before.layers[0].inputs + was, count,
                  to + after.layers[0].weights + unit * after.layers[0].inputs + is);
    }
  };
  for (size_t slot = 0; slot < after.slots; ++slot) {
    if (const auto was = FindSlot(old, revised.slots[slot].name))
      carry_inputs(*was * factors, slot * factors, factors);
  }
  for (size_t column = 0; column < after.columns; ++column) {
    const std::optional<size_t> was = FindDense(old, revised.dense[column]);
    if (!was) continue;
    to[after.column_weights + column] = from[before.column_weights + *was];
    if (after.has_pairs) {
      std::copy_n(from + before.column_vectors + *was * factors, factors,
                  to + after.column_vectors + column * factors);
    }
    carry_inputs(before.slots * factors + *was, after.slots * factors + column, 1);
  }
  if (spec.has_network())
    std::copy(from + before.layers[0].biases, from + before.dense_size,
              to + after.layers[0].biases);
}

// Each tensor's table, and its offset there.
std::vector<std::pair<size_t, size_t>> PlacesOf(const std::vector<TensorInfo>& tensors) {
  std::vector<std::pair<size_t, size_t>> places;
  size_t ends[ModelLayout::kBuffers + 1] = {};
  for (const TensorInfo& tensor : tensors) {
    const size_t table = tensor.is_trained ? ModelLayout::kDense : ModelLayout::kBuffers;
    places.emplace_back(table, ends[table]);
    ends[table] += tensor.size();
  }
  return places;
}

// For each place along an axis, where it was before. A new one has none.
using Sources = std::vector<std::optional<size_t>>;

// The two ways in which a module gets its inputs: as Batch.flat, and as Batch.dense.
struct InputSources {
  InputSources(const Schema& old, const Schema& revised, size_t dim)
      : old_dense(old.dense.size()), old_flat(old.slots.size() * dim + old_dense) {
    for (const Slot& slot : revised.slots) {
      const std::optional<size_t> was = FindSlot(old, slot.name);
      for (size_t k = 0; k < dim; ++k)
        flat.push_back(was ? std::optional(*was * dim + k) : std::nullopt);
    }
    for (const std::string& column : revised.dense) {
      const std::optional<size_t> was = dense.emplace_back(FindDense(old, column));
      flat.push_back(was ? std::optional(old_flat - old_dense + *was) : std::nullopt);
    }
  }

  // An axis that is longer than the flat inputs, and grows with them, is taken to begin with them.
  std::optional<Sources> OfAxis(size_t was, size_t is) const {
    const bool is_flat =
        was >= old_flat && was + flat.size() == is + old_flat && (was == old_flat || was != is);
    if (!is_flat && was != is)
      return was == old_dense && is == dense.size() ? std::optional(dense) : std::nullopt;
    Sources sources = is_flat ? flat : Sources();
    while (sources.size() < is) sources.emplace_back(was + sources.size() - is);
    return sources;
  }

  size_t old_dense;
  size_t old_flat;
  Sources flat;
  Sources dense;
};

// Returns false if the shapes cannot be matched.
bool CarryTensor(const InputSources& inputs, const TensorInfo& old, const float* from,
                 const TensorInfo& revised, float* to) {
  if (old.shape.size() != revised.shape.size() || old.is_trained != revised.is_trained)
    return false;
  std::vector<Sources> axes;
  for (size_t axis = 0; axis < old.shape.size(); ++axis) {
    std::optional<Sources> sources = inputs.OfAxis(old.shape[axis], revised.shape[axis]);
    if (!sources) return false;
    axes.push_back(*std::move(sources));
  }
  for (size_t i = 0, size = revised.size(); i < size; ++i) {
    std::optional<size_t> source = 0;
    for (size_t axis = axes.size(), rest = i, stride = 1; source && axis-- > 0;) {
      const std::optional<size_t> was = axes[axis][rest % axes[axis].size()];
      // A linear layer's inputs run along the last axis of its weight.
      if (!was && axis > 0 && axis + 1 == axes.size()) to[i] = 0;
      source = was ? std::optional(*source + *was * stride) : std::nullopt;
      rest /= axes[axis].size();
      stride *= old.shape[axis];
    }
    if (source) to[i] = from[*source];
  }
  return true;
}

}  // namespace

std::optional<size_t> FindDense(const Schema& schema, const std::string& name) {
  const auto found = std::ranges::find(schema.dense, name);
  return found == schema.dense.end() ? std::nullopt : std::optional(found - schema.dense.begin());
}

std::optional<size_t> FindSlot(const Schema& schema, const std::string& name) {
  const auto found = std::ranges::find(schema.slots, name, &Slot::name);
  return found == schema.slots.end() ? std::nullopt : std::optional(found - schema.slots.begin());
}

std::vector<std::string> CarryOver(const ModelCard& old, const BatchRows& old_values,
                                   const ModelCard& revised, BatchRows& values) {
  if (old.spec.type != ModelType::kTorch) {
    const Schema before = old.Inputs();
    const Schema after = revised.Inputs();
    for (size_t label = 0; label < old.spec.label_count(); ++label) {
      CarryBuiltIn(
          old.spec, before,
          &old_values[ModelLayout::kDense][label * ModelLayout(old.spec, before).dense_size], after,
          &values[ModelLayout::kDense][label * ModelLayout(old.spec, after).dense_size]);
    }
    return {};
  }
  const auto sources = PlacesOf(old.tensors);
  const auto targets = PlacesOf(revised.tensors);
  std::vector<std::string> restarted;
  const InputSources inputs(old.Inputs(), revised.Inputs(), old.spec.dim);
  for (size_t i = 0; i < targets.size(); ++i) {
    const TensorInfo& tensor = revised.tensors[i];
    const size_t was =
        std::ranges::find(old.tensors, tensor.name, &TensorInfo::name) - old.tensors.begin();
    if (tensor.size() == 0) continue;
    if (was == sources.size() || old.tensors[was].size() == 0 ||
        !CarryTensor(inputs, old.tensors[was], &old_values[sources[was].first][sources[was].second],
                     tensor, &values[targets[i].first][targets[i].second]))
      restarted.push_back(Quoted(tensor.name));
  }
  return restarted;
}

}  // namespace parashard
