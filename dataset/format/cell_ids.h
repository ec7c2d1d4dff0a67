#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "common/hash.h"
#include "common/status.h"
#include "dataset/samples.h"
#include "dataset/schema.h"

namespace parashard {

// Turns the cells of one sparse column into weighted keys.
class CellIds {
 public:
  CellIds(Slot slot, std::optional<char> decimal)
      : slot_(std::move(slot)),
        decimal_(decimal),
        hasher_(slot_.name_space),
        is_plain_(slot_.separator.empty() && slot_.weight_separator.empty()) {}

  // Adds to the open slot of `samples`. `cell` is trimmed.
  absl::Status Add(std::string_view cell, Samples& samples) const {
    if (!is_plain_) return AddList(cell, samples);
    if (!cell.empty()) samples.ids.push_back(hasher_(cell));
    return absl::OkStatus();
  }

 private:
  absl::Status AddList(std::string_view cell, Samples& samples) const;
  absl::Status AddItem(std::string_view text, Samples& samples) const;

  Slot slot_;
  std::optional<char> decimal_;
  FeatureHasher hasher_;
  bool is_plain_;
};

}  // namespace parashard
