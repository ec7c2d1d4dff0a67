#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "worker/config/toml/value.h"

namespace parashard {

// Collects the errors and notices from reading a job file, and which keys were asked for.
class Diagnostics {
 public:
  explicit Diagnostics(const Value& document) : document_(document) {}

  // Reports the first key that nothing asked for, with the nearest known key, or else the first
  // error.
  absl::Status FirstProblem() const;

  const std::vector<std::string>& notices() const { return notices_; }
  // Each value that was read, by key.
  const std::map<std::string, std::string>& values() const { return values_; }

 private:
  friend class Section;

  absl::Status CheckKeys(const Value& value, const std::string& key) const;
  std::string Suggest(const std::string& key) const;

  const Value& document_;
  std::set<std::string> known_;
  std::set<std::string> sections_ = {""};
  std::map<std::string, std::string> values_;
  std::vector<std::string> notices_;
  absl::Status error_;
};

// A typed reader of one TOML table of a job file. A getter returns nullopt if the key is absent. It
// also does so if the value is invalid, and records that in the Diagnostics, so callers need not
// check each key.
class Section {
 public:
  static Section Root(Diagnostics& diagnostics) {
    return {diagnostics, &diagnostics.document_, ""};
  }

  Section Child(std::string_view name);
  // The tables in a list.
  std::vector<Section> Children(std::string_view name);
  std::vector<std::string> Keys() const;
  bool IsList(std::string_view name);
  bool IsNumber(std::string_view name);

  // Also accepts an integer or a boolean, as its text.
  std::optional<std::string> Text(std::string_view name);
  // Also accepts a single string.
  std::optional<std::vector<std::string>> Texts(std::string_view name);
  std::optional<std::vector<std::vector<std::string>>> TextLists(std::string_view name);
  // A table of any keys, as a JSON object.
  std::optional<std::string> TableAsJson(std::string_view name);
  std::optional<double> Number(std::string_view name);
  std::optional<std::vector<double>> Numbers(std::string_view name);
  std::optional<int64_t> Integer(std::string_view name, int64_t low, int64_t high);
  std::optional<std::vector<uint32_t>> Integers(std::string_view name, int64_t low, int64_t high);
  std::optional<bool> Boolean(std::string_view name);

  // One of `choices`, as the enumerator with its index.
  template <typename Enum>
  std::optional<Enum> Choice(std::string_view name, std::span<const std::string_view> choices) {
    const std::optional<size_t> index = ChoiceIndex(name, choices);
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

  // Records the error "FILE:LINE: SECTION.NAME `complaint`".
  void Reject(std::string_view name, std::string_view complaint);
  // If the key is present, records the notice that it has no effect `when`.
  void NoteIgnored(std::string_view name, std::string_view when);

 private:
  Section(Diagnostics& diagnostics, const Value* value, std::string key)
      : diagnostics_(&diagnostics), value_(value), key_(std::move(key)) {}

  std::string KeyOf(std::string_view name) const;
  const Value* Find(std::string_view name);
  std::optional<size_t> ChoiceIndex(std::string_view name,
                                    std::span<const std::string_view> choices);

  // Reads with `convert`, which returns nullopt for a value that is not what `expected` says.
  template <typename Convert>
  auto Read(std::string_view name, std::string_view expected, Convert convert);

  Diagnostics* diagnostics_;
  const Value* value_;  // Null if the section is absent.
  std::string key_;
};

}  // namespace parashard
