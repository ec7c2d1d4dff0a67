#include "worker/config/toml/section.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "common/json.h"
#include "common/text.h"
#include "nlohmann/json.hpp"

namespace parashard {
namespace {

std::string Joined(const std::string& section, std::string_view name) {
  return section.empty() ? std::string(name) : absl::StrCat(section, ".", name);
}

std::string Leaf(const std::string& key) { return key.substr(key.rfind('.') + 1); }

std::optional<std::string> AsText(const Value& value) {
  if (!value.typed.empty()) return value.typed;
  if (const auto* text = std::get_if<std::string>(&value.data)) return *text;
  if (std::holds_alternative<int64_t>(value.data) || std::holds_alternative<bool>(value.data)) {
    return value.ToString();
  }
  return std::nullopt;
}

std::optional<double> AsNumber(const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value.data)) return *integer;
  if (const auto* number = std::get_if<double>(&value.data)) return *number;
  return std::nullopt;
}

std::optional<int64_t> AsInteger(const Value& value, int64_t low, int64_t high) {
  std::optional<int64_t> result;
  if (const auto* integer = std::get_if<int64_t>(&value.data)) result = *integer;
  const auto* number = std::get_if<double>(&value.data);  // Such as 1e6.
  if (number != nullptr && std::abs(*number) < 1e15 && *number == std::floor(*number))
    result = *number;
  return result && *result >= low && *result <= high ? result : std::nullopt;
}

// A value that is no list counts as a list of itself.
template <typename T, typename Convert>
std::optional<std::vector<T>> AsList(const Value& value, Convert convert) {
  const auto* list = std::get_if<Value::List>(&value.data);
  std::vector<T> items;
  for (const Value& element : list != nullptr ? std::span(*list) : std::span(&value, 1)) {
    const auto item = convert(element);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return items;
}

nlohmann::json AsJson(const Value& value) {
  if (const auto* table = std::get_if<Value::Table>(&value.data)) {
    nlohmann::json object = nlohmann::json::object();
    for (const auto& [name, child] : *table) object[name] = AsJson(child);
    return object;
  }
  if (const auto* list = std::get_if<Value::List>(&value.data)) {
    nlohmann::json array = nlohmann::json::array();
    for (const Value& item : *list) array.push_back(AsJson(item));
    return array;
  }
  if (const auto* text = std::get_if<std::string>(&value.data)) return *text;
  if (const auto* whole = std::get_if<int64_t>(&value.data)) return *whole;
  if (const auto* flag = std::get_if<bool>(&value.data)) return *flag;
  return std::get<double>(value.data);
}

}  // namespace

absl::Status Diagnostics::FirstProblem() const {
  // A misspelt key explains other errors, such as that of the key that it leaves unset.
  PS_RETURN_IF_ERROR(CheckKeys(document_, ""));
  return error_;
}

absl::Status Diagnostics::CheckKeys(const Value& value, const std::string& key) const {
  if (const auto* list = std::get_if<Value::List>(&value.data)) {
    for (size_t i = 0; i < list->size(); ++i) {
      PS_RETURN_IF_ERROR(CheckKeys((*list)[i], absl::StrCat(key, "[", i, "]")));
    }
  }
  const auto* table = std::get_if<Value::Table>(&value.data);
  if (table == nullptr || !sections_.contains(key)) return absl::OkStatus();
  for (const auto& [name, child] : *table) {
    std::string child_key = Joined(key, name);
    if (known_.contains(child_key)) {
      PS_RETURN_IF_ERROR(CheckKeys(child, child_key));
      continue;
    }
    // An unknown section with one key, as --set makes, is shown down to that key.
    for (auto* inner = std::get_if<Value::Table>(&child.data);
         inner != nullptr && inner->size() == 1;
         inner = std::get_if<Value::Table>(&inner->begin()->second.data)) {
      child_key = Joined(child_key, inner->begin()->first);
    }
    return Invalid(child.location, ": unknown key ", child_key, ".", Suggest(child_key));
  }
  return absl::OkStatus();
}

std::string Diagnostics::Suggest(const std::string& key) const {
  const std::string section = key.substr(0, key.size() - Leaf(key).size());
  std::vector<std::string> siblings;
  std::vector<std::string> namesakes;
  for (const std::string& known : known_) {
    if (known == section + Leaf(known)) siblings.push_back(Leaf(known));
    if (Leaf(known) == Leaf(key)) namesakes.push_back(known);
  }
  const std::string sibling = Nearest(Leaf(key), siblings);
  if (!sibling.empty() && namesakes.empty())
    return absl::StrCat(" Did you mean ", section, sibling, "?");
  if (!namesakes.empty())
    return absl::StrCat(" Did you mean ", absl::StrJoin(namesakes, " or "), "?");
  if (!siblings.empty())
    return absl::StrCat(" The keys here are ", absl::StrJoin(siblings, ", "), ".");
  const std::string nearest = Nearest(key, std::vector(known_.begin(), known_.end()));
  return nearest.empty() ? "" : absl::StrCat(" Did you mean ", nearest, "?");
}

std::string Section::KeyOf(std::string_view name) const { return Joined(key_, name); }

const Value* Section::Find(std::string_view name) {
  diagnostics_->known_.insert(KeyOf(name));
  if (value_ == nullptr) return nullptr;
  const auto& table = std::get<Value::Table>(value_->data);
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

template <typename Convert>
auto Section::Read(std::string_view name, std::string_view expected, Convert convert) {
  const Value* value = Find(name);
  auto result = value == nullptr ? std::nullopt : convert(*value);
  if (value != nullptr && !result) {
    Reject(name, absl::StrCat("must be ", expected, ", not ", value->ToString()));
  }
  if (result) diagnostics_->values_[KeyOf(name)] = value->ToString();
  return result;
}

Section Section::Child(std::string_view name) {
  const Value* value = Find(name);
  diagnostics_->sections_.insert(KeyOf(name));
  if (value != nullptr && !std::holds_alternative<Value::Table>(value->data)) {
    Reject(name, "must be a table of keys, not " + value->ToString());
    value = nullptr;
  }
  return {*diagnostics_, value, KeyOf(name)};
}

std::vector<Section> Section::Children(std::string_view name) {
  const auto as_table = [](const Value& value) {
    return std::holds_alternative<Value::Table>(value.data) ? std::optional(&value) : std::nullopt;
  };
  const auto tables = Read(name, "a list of tables", [&](const Value& value) {
    return std::holds_alternative<Value::List>(value.data) ? AsList<const Value*>(value, as_table)
                                                           : std::nullopt;
  });
  std::vector<Section> children;
  for (size_t i = 0; tables && i < tables->size(); ++i) {
    children.push_back({*diagnostics_, (*tables)[i], absl::StrCat(KeyOf(name), "[", i, "]")});
    diagnostics_->sections_.insert(children.back().key_);
  }
  return children;
}

std::vector<std::string> Section::Keys() const {
  std::vector<std::string> keys;
  if (value_ == nullptr) return keys;
  for (const auto& [name, child] : std::get<Value::Table>(value_->data)) keys.push_back(name);
  return keys;
}

bool Section::IsList(std::string_view name) {
  const Value* value = Find(name);
  return value != nullptr && std::holds_alternative<Value::List>(value->data);
}

bool Section::IsNumber(std::string_view name) {
  const Value* value = Find(name);
  return value != nullptr && AsNumber(*value).has_value();
}

std::optional<std::string> Section::Text(std::string_view name) {
  return Read(name, "a string", AsText);
}

std::optional<std::vector<std::string>> Section::Texts(std::string_view name) {
  return Read(name, "a list of strings",
              [](const Value& value) { return AsList<std::string>(value, AsText); });
}

std::optional<std::vector<std::vector<std::string>>> Section::TextLists(std::string_view name) {
  return Read(name, "a list of lists of strings", [](const Value& value) {
    return AsList<std::vector<std::string>>(
        value, [](const Value& item) { return AsList<std::string>(item, AsText); });
  });
}

std::optional<std::string> Section::TableAsJson(std::string_view name) {
  return Read(name, "a table of keys", [](const Value& value) {
    return std::holds_alternative<Value::Table>(value.data) ? std::optional(JsonText(AsJson(value)))
                                                            : std::nullopt;
  });
}

std::optional<double> Section::Number(std::string_view name) {
  return Read(name, "a number", AsNumber);
}

std::optional<std::vector<double>> Section::Numbers(std::string_view name) {
  return Read(name, "a list of numbers",
              [](const Value& value) { return AsList<double>(value, AsNumber); });
}

std::optional<int64_t> Section::Integer(std::string_view name, int64_t low, int64_t high) {
  return Read(name, absl::StrCat("a whole number from ", low, " to ", high),
              [&](const Value& value) { return AsInteger(value, low, high); });
}

std::optional<std::vector<uint32_t>> Section::Integers(std::string_view name, int64_t low,
                                                       int64_t high) {
  return Read(name, absl::StrCat("a list of whole numbers from ", low, " to ", high),
              [&](const Value& value) {
                return AsList<uint32_t>(
                    value, [&](const Value& item) { return AsInteger(item, low, high); });
              });
}

std::optional<bool> Section::Boolean(std::string_view name) {
  return Read(name, "true or false", [](const Value& value) {
    const bool* flag = std::get_if<bool>(&value.data);
    return flag != nullptr ? std::optional(*flag) : std::nullopt;
  });
}

std::optional<size_t> Section::ChoiceIndex(std::string_view name,
                                           std::span<const std::string_view> choices) {
  return Read(name, "one of " + absl::StrJoin(choices, ", "), [&](const Value& value) {
    const size_t index = std::ranges::find(choices, AsText(value).value_or("")) - choices.begin();
    return index < choices.size() ? std::optional(index) : std::nullopt;
  });
}

void Section::Reject(std::string_view name, std::string_view complaint) {
  const Value* at = Find(name);
  if (at == nullptr) at = value_ != nullptr ? value_ : &diagnostics_->document_;
  diagnostics_->error_.Update(Invalid(at->location, ": ", KeyOf(name), " ", complaint));
}

void Section::NoteIgnored(std::string_view name, std::string_view when) {
  if (const Value* value = Find(name)) {
    diagnostics_->notices_.push_back(
        absl::StrCat(value->location, ": ", KeyOf(name), " has no effect ", when));
  }
}

}  // namespace parashard
