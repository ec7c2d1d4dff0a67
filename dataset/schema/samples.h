#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "dataset/schema/decimal_evidence.h"

namespace parashard {

inline constexpr float kNoValue = std::numeric_limits<float>::quiet_NaN();

// A block of samples in columnar form, with the ids in compressed sparse rows (CSR). A parser
// builds a sample by appending its dense values, adding each slot's ids in turn, and calling
// EndSample.
struct Samples {
  Samples(size_t dense_count, size_t slot_count, size_t tag_count = 0)
      : dense_count(dense_count), slot_count(slot_count), tag_count(tag_count) {}

  size_t size() const { return labels.size(); }
  size_t more_label_count() const { return more_labels.size() / std::max<size_t>(size(), 1); }
  // The first label has the index 0.
  float label(size_t sample, size_t index) const {
    return index == 0 ? labels[sample] : more_labels[sample * more_label_count() + index - 1];
  }
  size_t bytes() const {
    return sizeof(float) * (2 * size() + more_labels.size() + dense.size() + id_weights.size()) +
           sizeof(Key) * ids.size() + sizeof(uint32_t) * (offsets.size() + tag_offsets.size()) +
           tag_text.size();
  }

  void AddId(Key id, float weight = 1) {
    if (weight != 1) {
      id_weights.resize(ids.size(), 1);
      id_weights.push_back(weight);
    }
    ids.push_back(id);
  }
  void EndSlot() { offsets.push_back(ids.size()); }
  void AddTag(std::string_view text) {
    tag_text.insert(tag_text.end(), text.begin(), text.end());
    tag_offsets.push_back(tag_text.size());
  }
  void EndSample(float label, float weight) {
    labels.push_back(label);
    weights.push_back(weight);
    if (!open_label.empty()) other_labels.insert(std::exchange(open_label, {}));
  }
  // Copies one slot of a sample of `source`, and ends it.
  void AppendSlot(const Samples& source, size_t sample, size_t slot) {
    const uint32_t* bounds = &source.offsets[sample * source.slot_count + slot];
    for (uint32_t id = bounds[0]; id < bounds[1]; ++id) AddId(source.ids[id], source.id_weight(id));
    EndSlot();
  }
  // Copies a sample of `source`, which has the same columns.
  void Append(const Samples& source, size_t sample) {
    const auto values = source.dense.begin() + static_cast<ptrdiff_t>(sample * dense_count);
    dense.insert(dense.end(), values, values + static_cast<ptrdiff_t>(dense_count));
    for (size_t slot = 0; slot < slot_count; ++slot) AppendSlot(source, sample, slot);
    for (size_t index = 0; index < tag_count; ++index) AddTag(source.tag(sample, index));
    EndSampleAs(source, sample);
  }
  // Ends the open sample with the labels and the weight of a sample of `source`.
  void EndSampleAs(const Samples& source, size_t sample) {
    for (size_t index = 0, count = source.more_label_count(); index < count; ++index)
      more_labels.push_back(source.more_labels[sample * count + index]);
    EndSample(source.labels[sample], source.weights[sample]);
  }
  // Forgets a sample that was begun but not ended.
  void DropUnfinished() {
    open_label.clear();
    dense.resize(size() * dense_count);
    offsets.resize(size() * slot_count + 1);
    ids.resize(offsets.back());
    if (id_weights.size() > ids.size()) id_weights.resize(ids.size());
    tag_offsets.resize(size() * tag_count + 1);
    tag_text.resize(tag_offsets.back());
  }
  void ShrinkToFit() {
    for (auto* floats : {&labels, &more_labels, &weights, &dense, &id_weights})
      floats->shrink_to_fit();
    offsets.shrink_to_fit();
    ids.shrink_to_fit();
    tag_offsets.shrink_to_fit();
    tag_text.shrink_to_fit();
  }

  float id_weight(size_t index) const { return index < id_weights.size() ? id_weights[index] : 1; }
  std::optional<Key> first_id(size_t sample, size_t slot) const {
    const uint32_t* bounds = &offsets[sample * slot_count + slot];
    return bounds[0] < bounds[1] ? std::optional(ids[bounds[0]]) : std::nullopt;
  }
  // The number of ids in the slot that is being built.
  size_t open_ids() const { return ids.size() - offsets.back(); }
  std::string_view tag(size_t sample, size_t index) const {
    const uint32_t* bounds = &tag_offsets[sample * tag_count + index];
    return {tag_text.data() + bounds[0], bounds[1] - bounds[0]};
  }

  size_t dense_count;
  size_t slot_count;
  size_t tag_count;
  std::vector<float> labels;
  std::vector<float> more_labels;  // [size, labels - 1]. A parser adds them just before EndSample.
  std::vector<float> weights;
  std::vector<float> dense;  // [size, dense_count], with kNoValue for an empty cell.
  // Slot s of sample i holds the ids from offsets[i * slot_count + s] up to the next offset.
  std::vector<uint32_t> offsets = {0};
  std::vector<Key> ids;
  std::vector<float> id_weights;  // May stop short: the rest are 1.
  // Texts that go with each sample but are no features, such as its instance id.
  std::vector<uint32_t> tag_offsets = {0};
  std::vector<char> tag_text;
  // Each sample's random number for a RandomSplit. Only a FileReader sets them.
  std::vector<uint16_t> draws;
  // With a named positive label: the first few other labels, in lower case.
  static constexpr size_t kMaxOtherLabels = 32;
  std::set<std::string> other_labels;
  std::string open_label;  // EndSample adds it to `other_labels`.
  // Filled only for csv that was read while the model had no decimal mark.
  DecimalEvidence decimals;
};

}  // namespace parashard
