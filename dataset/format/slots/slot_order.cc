#include "dataset/format/slots/slot_order.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

// The first words of a line that have a number before their colon, as each ID:SLOT has.
using Words = std::vector<std::pair<std::string_view, std::string_view>>;

Words NumberedWords(std::string_view line) {
  constexpr size_t kWordsExamined = 256;
  Words words;
  for (std::string_view word = TakeWord(line); !word.empty() && words.size() < kWordsExamined;
       word = TakeWord(line)) {
    const size_t colon = word.find_first_not_of("0123456789");
    if (colon != 0 && colon != word.npos && word[colon] == ':')
      words.emplace_back(word.substr(0, colon), word.substr(colon + 1));
  }
  return words;
}

// Slots recur from line to line, each in one run of words, and ids mostly do not.
bool HasRecurringValues(std::span<const Words> lines) {
  std::set<std::string_view> last_names;
  std::set<std::string_view> last_values;
  size_t recurring_names = 0;
  size_t recurring_values = 0;
  size_t scattered = 0;
  for (const Words& words : lines) {
    std::set<std::string_view> names;
    std::set<std::string_view> values;
    size_t runs = 0;
    for (size_t i = 0; i < words.size(); ++i) {
      const auto& [name, value] = words[i];
      if (names.insert(name).second) recurring_names += last_names.count(name);
      if (values.insert(value).second) recurring_values += last_values.count(value);
      runs += i == 0 || value != words[i - 1].second ? 1 : 0;
    }
    scattered += runs > values.size() ? 1 : 0;
    last_names = std::move(names);
    last_values = std::move(values);
  }
  // One value alone, as in "7:1 90:1", is rather the mark of a slot that is set.
  return 2 * recurring_values > 3 * lines.size() && recurring_values > 2 * recurring_names &&
         10 * scattered < lines.size();
}

// Whether the slots are after the colon in most lines, and hardly ever before it.
bool HasSlotsSecond(std::span<const Words> lines, std::span<const SlotDeclaration> slots) {
  std::set<std::string, std::less<>> names;
  for (const SlotDeclaration& slot : slots) names.insert(CanonicalName(slot.name));
  size_t first = 0;
  size_t second = 0;
  for (const Words& words : lines) {
    for (const auto& [name, value] : words) {
      first += names.count(name);
      second += names.count(CanonicalName(value));
    }
  }
  // A job may list only a few of many numbered slots, whose values are small numbers too.
  return second >= lines.size() && second > 4 * first && (first == 0 || HasRecurringValues(lines));
}

}  // namespace

absl::Status CheckSlotOrder(const RecordReader& reader, std::span<const SlotDeclaration> slots) {
  constexpr size_t kLinesExamined = 100;
  const std::vector<Record> records = reader.Peek({}, kLinesExamined);
  std::vector<Words> lines;
  lines.reserve(records.size());
  for (const Record& record : records) lines.push_back(NumberedWords(record.text));
  if (lines.empty() || !(slots.empty() ? HasRecurringValues(lines) : HasSlotsSecond(lines, slots)))
    return absl::OkStatus();
  return Invalid(
      "line ", records[0].line, ": the words of ", Quoted(records[0].text),
      " seem to be in ID:SLOT order, but the slot format is NAME:VALUE. Swap them with "
      "data.pipe_command = \"sed -E 's/([0-9]+):([^[:space:]]+)/\\\\2:\\\\1/g'\".",
      slots.empty() ? " If they are in the right order, list the slots in data.slots." : "");
}

}  // namespace parashard
