// Whatever a writer makes of a table reads as that table, and no damage breaks a reader.

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/random.h"
#include "dataset/fuzz/any_input.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Texts = std::vector<std::string>;

struct Row {
  int label;
  std::optional<double> x;
  std::vector<uint64_t> a;
  std::vector<uint64_t> b;
};

template <typename T>
T OneOf(Random& random, std::initializer_list<T> items) {
  return items.begin()[random.Below(items.size())];
}

// The first has every column, and a number whose decimal mark is plain.
std::vector<Row> AnyRows(Random& random) {
  std::vector<Row> rows = {{1, 0.25, {1}, {2}}};
  for (size_t count = random.Below(40); count > 0; --count) {
    Row& row = rows.emplace_back(Row{static_cast<int>(random.Below(2))});
    if (random.Below(4) > 0) row.x = (static_cast<double>(random.Below(40'000)) - 20'000) / 4;
    for (auto* ids : {&row.a, &row.b}) {
      for (size_t left = random.Below(4); left > 0; --left)
        ids->push_back(random.Next() >> random.Below(64));
    }
  }
  return rows;
}

std::string TextOf(uint64_t id) {
  const std::string_view marks = "\"\n,;\n\t \"\"\n'|::,\n";
  return absl::StrCat("i", marks.substr(id % 16, id % 5), id);
}

std::string Describe(const Samples& samples) {
  return absl::StrCat(absl::StrJoin(samples.labels, " "), "\n", absl::StrJoin(samples.dense, " "),
                      "\n", absl::StrJoin(samples.offsets, " "), "\n",
                      absl::StrJoin(samples.ids, " "));
}

std::string Expected(const std::vector<Row>& rows, Format format) {
  const bool has_dense = format != Format::kLibffm;
  Samples samples(has_dense ? 1 : 0, 2);
  for (const Row& row : rows) {
    if (has_dense) samples.dense.push_back(row.x.value_or(kNoValue));
    for (const auto& [name, ids] : {std::pair{"a", &row.a}, {"b", &row.b}}) {
      for (const uint64_t id : *ids)
        samples.AddId(format == Format::kCsv ? FeatureHasher(name)(TextOf(id)) : id);
      samples.EndSlot();
    }
    samples.EndSample(row.label, 1);
  }
  return Describe(samples);
}

Texts CsvLines(const std::vector<Row>& rows, Random& random) {
  const char* delimiter = OneOf(random, {",", ";", "\t", "|", "\x01", "::"});
  const char* decimal = OneOf(random, {".", ","});
  const char* padding = OneOf(random, {"", " "});
  std::vector<size_t> order = {0, 1, 2, 3};
  random.Shuffle<size_t>(order);
  const auto line_of = [&](const Texts& cells) {
    Texts written;
    for (const size_t column : order) {
      const std::string& cell = cells[column];
      const bool is_quoted =
          cell.find_first_of(absl::StrCat(delimiter, "\"\n")) != cell.npos || random.Below(8) == 0;
      written.push_back(absl::StrCat(
          padding, is_quoted ? "\"" + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + "\"" : cell,
          padding));
    }
    return absl::StrJoin(written, delimiter);
  };
  const auto list_of = [](const std::vector<uint64_t>& ids) {
    return absl::StrJoin(ids, "+", [](std::string* out, uint64_t id) { *out += TextOf(id); });
  };
  Texts lines = {
      line_of(random.Below(2) == 0 ? Texts{"y", "x", "a", "b"} : Texts{"Y", "X", "A", "b"})};
  if (random.Below(2) == 0) lines.insert(lines.begin(), "Clicks, by day");
  for (const Row& row : rows) {
    lines.push_back(
        line_of({absl::StrCat(row.label),
                 row.x ? absl::StrReplaceAll(absl::StrCat(*row.x), {{".", decimal}}) : "",
                 list_of(row.a), list_of(row.b)}));
  }
  return lines;
}

std::string WordLine(const Row& row, Format format, Random& random) {
  const bool is_ffm = format == Format::kLibffm;
  std::vector<Texts> slots(4);
  const auto add = [&](size_t slot, std::string_view name, auto value) {
    slots[slot].push_back(format == Format::kMultislot
                              ? absl::StrCat(value)
                              : absl::StrCat(name, ":", value, is_ffm ? ":1" : ""));
  };
  if (!is_ffm) add(0, "y", row.label);
  if (!is_ffm && row.x) add(1, "x", *row.x);
  for (const uint64_t id : row.a) add(2, is_ffm ? "9" : "a", id);
  for (const uint64_t id : row.b) add(3, is_ffm ? "10" : OneOf(random, {"b", "B"}), id);
  if (format != Format::kMultislot) random.Shuffle<Texts>(slots);
  Texts words;
  if (is_ffm) words.push_back(absl::StrCat(row.label));
  for (const Texts& values : slots) {
    if (format == Format::kMultislot) words.push_back(absl::StrCat(values.size()));
    words.insert(words.end(), values.begin(), values.end());
  }
  return absl::StrJoin(words, OneOf(random, {" ", "\t", "  "})) + OneOf(random, {"", " "});
}

std::string AnyFile(const std::vector<Row>& rows, Format format, Random& random) {
  Texts lines;
  if (format == Format::kCsv) {
    lines = CsvLines(rows, random);
  } else {
    for (const Row& row : rows) lines.push_back(WordLine(row, format, random));
  }
  const std::string text =
      absl::StrJoin(lines, OneOf(random, {"\n", "\r\n", "\n\n"})) + OneOf(random, {"", "\n"});
  if (random.Below(4) > 0) return OneOf(random, {"", "\xef\xbb\xbf"}) + text;
  std::string wide = "\xff\xfe";
  for (const char c : text) wide += std::string{c, '\0'};
  return wide;
}

class EachFormat : public testing::TestWithParam<Format> {};

TEST_P(EachFormat, ATableReadsTheSameHoweverItIsWritten) {
  const Format format = GetParam();
  ReadOptions options{.format = {.format = format}};
  if (format != Format::kLibffm) options.format = {.format = format, .label = "y", .dense = {"x"}};
  if (format == Format::kCsv)
    options.format.column = {{"a", {.separator = "+"}}, {"b", {.separator = "+"}}};
  if (format == Format::kMultislot) options.format.slots = {{"y"}, {"x", true}, {"a"}, {"b"}};
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    Random random(Mix(seed));
    const std::vector<Row> rows = AnyRows(random);
    const std::string file = AnyFile(rows, format, random);
    options.chunk_bytes = 100 + random.Below(1000);
    const absl::StatusOr<ParsedChunk> read = ReadAnyInput(file, options);
    ASSERT_EQ(read.status(), absl::OkStatus()) << seed << ":\n" << file;
    ASSERT_EQ(Describe(read->samples), Expected(rows, format)) << seed << ":\n" << file;
  }
}

TEST_P(EachFormat, CorruptInputGivesValidSamplesOrALocatedError) {
  size_t bad_rows = 0;
  size_t samples = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Random random(Mix(seed));
    std::string file = AnyFile(AnyRows(random), GetParam(), random);
    for (size_t edits = 1 + random.Below(8); edits > 0; --edits) {
      file.replace(random.Below(file.size() + 1), random.Below(3),
                   OneOf(random, {"", "\"", ":", ",", "\n", "\r", " ", "-", "e99", "\xff"}));
    }
    const absl::StatusOr<ParsedChunk> read =
        ReadAnyInput(file, OptionsOf(GetParam(), random.Below(256)));
    if (!read.ok()) continue;
    for (const std::string& row : read->bad_rows)
      ASSERT_THAT(row, testing::ContainsRegex("^input:[0-9]+: ."));
    bad_rows += read->bad_row_count;
    samples += read->samples.size();
  }
  EXPECT_GT(bad_rows, 0U);
  EXPECT_GT(samples, 0U);
}

INSTANTIATE_TEST_SUITE_P(Parsers, EachFormat,
                         testing::Values(Format::kCsv, Format::kMultislot, Format::kSlot,
                                         Format::kLibffm));

}  // namespace
}  // namespace parashard
