#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/card.h"
#include "table/parameters.h"

namespace parashard {

// A column's index, by which two revisions of a model are matched.
std::optional<size_t> FindDense(const Schema& schema, const std::string& name);
std::optional<size_t> FindSlot(const Schema& schema, const std::string& name);

// Copies the dense tables of the `old` model into the initial values of the `revised` one. New
// inputs get no weight, so adding a column changes no score.
//
// In a PyTorch module, an axis is taken to run over the inputs if its length shows that. Returns
// the tensors that cannot be matched so, which keep their initial values.
std::vector<std::string> CarryOver(const ModelCard& old, const BatchRows& old_values,
                                   const ModelCard& revised, BatchRows& values);

}  // namespace parashard
