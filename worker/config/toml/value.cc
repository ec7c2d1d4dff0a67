#include "worker/config/toml/value.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"
#include "toml++/toml.h"
#include "worker/config/toml/nesting.h"

namespace parashard {
namespace {

constexpr char kOverrideLocation[] = "--set";

Value Convert(const toml::node& node, const std::string& name) {
  Value value{.location = name == kOverrideLocation
                              ? name
                              : absl::StrCat(name, ":", node.source().begin.line)};
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, child] : *table) {
      std::get<Value::Table>(value.data).emplace(key.str(), Convert(child, name));
    }
  } else if (const toml::array* array = node.as_array()) {
    auto& list = value.data.emplace<Value::List>();
    for (const toml::node& child : *array) list.push_back(Convert(child, name));
  } else if (node.is_string()) {
    value.data = node.as_string()->get();
  } else if (node.is_integer()) {
    value.data = node.as_integer()->get();
  } else if (node.is_floating_point()) {
    value.data = node.as_floating_point()->get();
  } else if (node.is_boolean()) {
    value.data = node.as_boolean()->get();
  } else {
    // A date, most likely a folder's name that lacks its quotes.
    std::ostringstream text;
    if (node.is_date()) text << node.as_date()->get();
    if (node.is_time()) text << node.as_time()->get();
    if (node.is_date_time()) text << node.as_date_time()->get();
    value.data = text.str();
  }
  return value;
}

}  // namespace

absl::StatusOr<Value> Value::ParseToml(std::string_view text, const std::string& name) {
  if (const std::optional<size_t> line = FindDeepNesting(text)) {
    return Invalid(name, ":", *line, ": this is nested too deeply. The limit is ", kMaxNesting,
                   " parts in a key, and as many brackets around a value.");
  }
  try {
    return Convert(toml::parse(text), name);
  } catch (const toml::parse_error& error) {
    const toml::source_position& at = error.source().begin;
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
    const std::string_view line = at.line > 0 && at.line <= lines.size() ? lines[at.line - 1] : "";
    return Invalid(name, ":", at.line, ":", at.column,
                   ": this is not valid TOML: ", error.description(), "\n  ",
                   absl::StripAsciiWhitespace(line.substr(0, 200)));
  }
}

absl::Status Value::Override(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string_view key = absl::StripAsciiWhitespace(assignment.substr(0, equals));
  if (equals == std::string_view::npos || key.empty()) {
    return Invalid("--set takes KEY=VALUE, such as train.epochs=3, not ", Quoted(assignment));
  }
  if (std::cmp_greater_equal(std::ranges::count(key, '.'), kMaxNesting))
    return Invalid("--set ", Quoted(key), ": the limit is ", kMaxNesting, " parts in a key");
  Value* target = this;
  for (const std::string_view name : absl::StrSplit(key, '.')) {
    auto* table = std::get_if<Table>(&target->data);
    if (table == nullptr)
      return Invalid("--set ", key, ": there is no section around ", Quoted(name));
    target =
        &table->try_emplace(std::string(name), Value{.location = kOverrideLocation}).first->second;
  }
  const std::string_view text = assignment.substr(equals + 1);
  absl::StatusOr<Value> parsed = ParseToml(absl::StrCat("value = ", text), kOverrideLocation);
  // "#" starts a comment in TOML, but on a command line it is meant as it stands.
  const bool has_hash = text.find('#') != text.npos && text.find_first_of("\"'") == text.npos;
  *target = parsed.ok() && !has_hash ? std::get<Table>(parsed->data).at("value")
                                     : Value{std::string(text), kOverrideLocation};
  if (text.find_first_of("\"'[{") != 0) target->typed = text;
  return absl::OkStatus();
}

std::string Value::ToString() const {
  std::vector<std::string> items;
  if (const auto* table = std::get_if<Table>(&data)) {
    for (const auto& [key, child] : *table) items.push_back(key + " = " + child.ToString());
    return absl::StrCat("{", absl::StrJoin(items, ", "), "}");
  }
  if (const auto* list = std::get_if<List>(&data)) {
    for (const Value& child : *list) items.push_back(child.ToString());
    return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
  }
  if (const auto* text = std::get_if<std::string>(&data)) return absl::StrCat("\"", *text, "\"");
  if (const auto* integer = std::get_if<int64_t>(&data)) return absl::StrCat(*integer);
  if (const auto* number = std::get_if<double>(&data)) return absl::StrCat(*number);
  return std::get<bool>(data) ? "true" : "false";
}

}  // namespace parashard
