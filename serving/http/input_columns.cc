#include "serving/http/input_columns.h"

#include <ranges>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"

namespace parashard::http {
namespace {

class InputsByName {
 public:
  explicit InputsByName(const ModelCard& card) : card_(card) {}

  absl::Status Add(const Tensor& tensor) {
    if (inputs_.emplace(CanonicalName(tensor.name), &tensor).second) return absl::OkStatus();
    return Invalid("input ", Quoted(tensor.name), ": it is given twice");
  }

  bool Has(const std::string& name) const { return inputs_.contains(name); }

  // Null if the model's format lets a row leave the column out.
  absl::StatusOr<const Tensor*> Find(const std::string& name) {
    const auto found = inputs_.find(name);
    if (found == inputs_.end()) {
      if (!TraitsOf(card_.format).names_its_slots) return Missing(name);
      left_out_.push_back(name);
      return nullptr;
    }
    const Tensor& tensor = *found->second;
    if (TraitsOf(card_.format).names_its_slots) used_.insert(&tensor);
    if (!tensor.invalid_text || card_.spelling.rule == SpellingRule::kVerbatim) return &tensor;
    return Invalid("input ", Quoted(tensor.name), ": value ", *tensor.invalid_text,
                   " is not UTF-8");
  }

  // After the last Find. An input that is left out beside one that is not used may be misspelled.
  absl::Status CheckNoneIsMistaken() const {
    if (left_out_.empty()) return absl::OkStatus();
    for (const auto& [name, tensor] : inputs_) {
      if (used_.contains(tensor)) continue;
      const std::string near = Nearest(name, left_out_);
      return Invalid("input ", Quoted(tensor->name),
                     ": the model does not read it, and the request lacks ",
                     Quoted(near.empty() ? left_out_[0] : near), ", which it does read");
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Missing(const std::string& name) const {
    std::vector<std::string> unused;
    for (const std::string& given : std::views::keys(inputs_)) {
      if (!card_.schema.HasSlot(given) && std::ranges::count(card_.schema.dense, given) == 0)
        unused.push_back(given);
      if (constexpr size_t kMaxCompared = 100; unused.size() == kMaxCompared) break;
    }
    const std::string near = Nearest(name, unused);
    return Invalid("input ", Quoted(name), ": the model reads it, but the request lacks it. ",
                   near.empty() ? "Give null, \"\" or NaN where it is empty."
                                : "Is " + Quoted(near) + " meant for it?");
  }

  const ModelCard& card_;
  absl::flat_hash_map<std::string, const Tensor*> inputs_;
  absl::flat_hash_set<const Tensor*> used_;
  std::vector<std::string> left_out_;
};

std::variant<double, std::string_view> DenseCellOf(const Cell& cell) {
  return std::visit(
      []<typename T>(T value) -> std::variant<double, std::string_view> {
        if constexpr (std::is_arithmetic_v<T>) {
          return static_cast<double>(value);
        } else {
          return value;
        }
      },
      cell);
}

}  // namespace

absl::StatusOr<InputColumns> InputColumns::Match(const ModelCard& card,
                                                 std::span<const Tensor> inputs) {
  InputsByName named(card);
  for (const Tensor& tensor : inputs) PS_RETURN_IF_ERROR(named.Add(tensor));
  InputColumns columns(card);
  const auto add_dense = [&](const std::string& name, size_t width) -> absl::Status {
    PS_ASSIGN_OR_RETURN(const Tensor* tensor, named.Find(name));
    if (tensor != nullptr && tensor->width != width) {
      return Invalid("input ", Quoted(tensor->name), ": the model reads ", Counted(width, "value"),
                     " of it in each row, not ", tensor->width);
    }
    for (size_t place = 0; place < width; ++place) columns.dense_.push_back({tensor, place});
    return absl::OkStatus();
  };
  for (const auto& [name, width] : card.schema.DenseSlots()) {
    // A csv file has a column for each value of a vector: "size[0]" and "size[1]".
    const std::span<const std::string> parts =
        std::span(card.schema.dense).subspan(columns.dense_.size(), width);
    if (!named.Has(parts[0])) {
      PS_RETURN_IF_ERROR(add_dense(name, width));
      continue;
    }
    for (const std::string& part : parts) PS_RETURN_IF_ERROR(add_dense(part, 1));
  }
  for (const Slot& slot : card.schema.slots) {
    PS_ASSIGN_OR_RETURN(columns.slots_.emplace_back(), named.Find(slot.name));
  }
  PS_RETURN_IF_ERROR(named.CheckNoneIsMistaken());
  return columns;
}

std::string_view InputColumns::TextOf(const Cell& cell) {
  return std::visit(
      [&]<typename T>(T value) -> std::string_view {
        if constexpr (std::is_arithmetic_v<T>) {
          return Column::Print(value, printed_numbers_.emplace_back());
        } else {
          return value;
        }
      },
      cell);
}

absl::Status InputColumns::AddIds(const Tensor& tensor, size_t row, RawRows& rows) {
  const auto add = [&](std::string_view id, float weight) {
    rows.ids.push_back(id);
    rows.weights.push_back(weight);
  };
  for (const Cell& cell : std::span(tensor.cells).subspan(row * tensor.width, tensor.width)) {
    std::string_view text = TextOf(cell);
    if (TraitsOf(card_.format).has_cells) {
      add(text, kNoValue);
      continue;
    }
    // As a line of libsvm has them: "17 230:0.5".
    for (std::string_view word = TakeWord(text); !word.empty(); word = TakeWord(text)) {
      const size_t colon = word.find(':');
      const absl::StatusOr<float> weight =
          colon == word.npos ? 1 : ParseNumber(word.substr(colon + 1), '.');
      if (!weight.ok())
        return At(absl::StrCat("row ", row, ", column ", Quoted(tensor.name)), weight.status());
      add(word.substr(0, colon), *weight);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Samples> InputColumns::Read(size_t first, size_t count) {
  printed_numbers_.clear();
  RawRows rows{.size = count, .first_row = first};
  rows.dense.reserve(count * dense_.size());
  rows.counts.reserve(count * slots_.size());
  rows.ids.reserve(count * slots_.size());
  rows.weights.reserve(count * slots_.size());
  for (size_t row = first; row < first + count; ++row) {
    for (const auto& [tensor, place] : dense_)
      rows.dense.push_back(
          DenseCellOf(tensor != nullptr ? tensor->cells[row * tensor->width + place] : Cell()));
    for (const Tensor* tensor : slots_) {
      const size_t before = rows.ids.size();
      if (tensor != nullptr) PS_RETURN_IF_ERROR(AddIds(*tensor, row, rows));
      rows.counts.push_back(rows.ids.size() - before);
    }
  }
  return rows.Parse(card_.schema, card_.format, card_.spelling);
}

}  // namespace parashard::http
