#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "common/hash.h"
#include "common/status.h"
#include "dataset/format/id_text.h"
#include "dataset/format/options.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Turns the cells of one sparse column into weighted keys.
class CellIds {
 public:
  CellIds(Slot slot, Spelling spelling, IdObserver on_id = nullptr)
      : slot_(std::move(slot)),
        spelling_(spelling),
        hasher_(slot_.name_space),
        on_id_(std::move(on_id)),
        is_plain_(slot_.separator.empty() && slot_.weight_separator.empty() && slot_.time.empty() &&
                  !on_id_) {}

  // Adds to the open slot of `samples`. `cell` is trimmed.
  absl::Status Add(std::string_view cell, Samples& samples) const {
    if (cell.empty()) return absl::OkStatus();
    if (!IsOneOrdinaryId(cell)) return AddAny(cell, samples);
    samples.ids.push_back(hasher_(cell));
    return absl::OkStatus();
  }

  // Likewise for one trimmed item of a list, which may have a weight.
  absl::Status AddItem(std::string_view text, Samples& samples) const;

  // If so, the cell's one key is its hash.
  bool IsOneOrdinaryId(std::string_view cell) const {
    return is_plain_ && IsOrdinaryId(cell) && cell[0] != '[';
  }
  const FeatureHasher& hasher() const { return hasher_; }
  bool reads_times() const { return !slot_.time.empty(); }

  // Likewise for one trimmed id, which no separator splits.
  void AddId(std::string_view text, float weight, Samples& samples) const;

 private:
  absl::Status AddAny(std::string_view cell, Samples& samples) const;
  absl::Status AddTime(std::string_view cell, Samples& samples) const;

  Slot slot_;
  Spelling spelling_;
  FeatureHasher hasher_;
  IdObserver on_id_;
  bool is_plain_;
};

}  // namespace parashard
