#include "dataset/format/csv/csv_header.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/csv/cells.h"
#include "dataset/format/omissions.h"

namespace parashard {
namespace {

constexpr size_t kLinesExamined = 30;
// Among them are Hive's and MovieLens's.
constexpr std::string_view kDelimiters[] = {"\t", "\x01", ",", ";", "|", "::", " "};

Dialect DialectOf(std::string_view delimiter, const FormatOptions& options) {
  return {std::string(delimiter), options.quotes, options.escapes};
}

// A line near the start of the file, split at one possible delimiter.
struct SplitLine {
  std::string_view delimiter;
  size_t index;
  uint64_t line;
  std::vector<std::string> cells;
};

// By delimiter, the likeliest first, and then by line.
std::vector<SplitLine> SplitFirstLines(const RecordReader& reader, const FormatOptions& options) {
  std::vector<SplitLine> lines;
  const std::string_view given[] = {options.delimiter};
  using Delimiters = std::span<const std::string_view>;
  for (const std::string_view delimiter :
       options.delimiter.empty() ? Delimiters(kDelimiters) : Delimiters(given)) {
    const Dialect dialect = DialectOf(delimiter, options);
    const std::vector<Record> records = reader.Peek(dialect, kLinesExamined);
    for (size_t index = 0; index < records.size(); ++index) {
      Cells cells;
      if (!cells.Split(records[index].text, dialect).ok() || cells.filled() == 0) continue;
      SplitLine& line = lines.emplace_back(
          SplitLine{.delimiter = delimiter, .index = index, .line = records[index].line});
      for (size_t i = 0; i < cells.size(); ++i) line.cells.push_back(CanonicalName(cells[i]));
    }
  }
  return lines;
}

CsvHeader FindNamedHeader(const std::vector<SplitLine>& lines, const FormatOptions& options) {
  std::vector<std::string> wanted = {options.label, options.weight};
  wanted.insert(wanted.end(), options.dense.begin(), options.dense.end());
  if (options.sparse) wanted.insert(wanted.end(), options.sparse->begin(), options.sparse->end());
  std::erase(wanted, "");
  std::ranges::transform(wanted, wanted.begin(), CanonicalName);
  const auto score = [&](const SplitLine& line) {
    const std::set<std::string_view> cells(line.cells.begin(), line.cells.end());
    const auto found = std::ranges::count_if(
        wanted, [&](const std::string& name) { return cells.contains(name); });
    // A title in prose may hold a column's name among its words.
    const bool is_prose = line.delimiter == " " && options.delimiter.empty();
    return std::tuple(found > 0 && line.cells.size() > 1 && !is_prose, found, !is_prose,
                      -static_cast<int64_t>(line.index), line.cells.size());
  };
  const SplitLine& best = *std::ranges::max_element(lines, {}, score);
  return {DialectOf(best.delimiter, options), best.cells, best.line};
}

// `line` has a cell for each of `names`.
bool HasLikelyValues(const SplitLine& line, const std::vector<std::string>& names,
                     const FormatOptions& options) {
  return std::equal(names.begin(), names.end(), line.cells.begin(),
                    [&](const std::string& name, const std::string& cell) {
                      return CouldBeIn(name, cell, options);
                    });
}

// How well a delimiter and a list of columns suit the first lines of a file with no header. Greater
// is better.
struct FitScore {
  auto operator<=>(const FitScore&) const = default;

  size_t lines = 0;  // With a cell for each column, and perhaps a delimiter at their end.
  bool has_delimiter = false;
  size_t exact_lines = 0;
  size_t likely_lines = 0;  // Their label and numbers could be such.
  size_t columns = 0;
};

FitScore ScoreFit(std::span<const SplitLine> lines, std::string_view delimiter,
                  const std::vector<std::string>& names, const FormatOptions& options) {
  FitScore fit;
  for (const SplitLine& line : lines) {
    if (line.delimiter != delimiter) continue;
    const size_t cells = line.cells.size();
    if (delimiter != " ") {
      fit.has_delimiter |= cells > 1;
      fit.columns = std::max(fit.columns, std::min(cells, options.columns.size()));
    }
    if (cells != names.size() && (cells != names.size() + 1 || !line.cells.back().empty()))
      continue;
    ++fit.lines;
    fit.exact_lines += cells == names.size() ? 1 : 0;
    fit.likely_lines += HasLikelyValues(line, names, options) ? 1 : 0;
  }
  return fit;
}

// For a file that has one column fewer than `all`, which could be the label or the weight.
absl::StatusOr<std::vector<std::string>> ChooseOmission(std::span<const SplitLine> lines,
                                                        std::string_view delimiter,
                                                        const std::vector<std::string>& all,
                                                        const FormatOptions& options) {
  const auto without = [&](const std::string& name) {
    std::vector<std::string> names = all;
    std::erase(names, CanonicalName(name));
    return names;
  };
  const auto fits = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(lines, [&](const SplitLine& line) {
      return line.delimiter != delimiter || line.cells.size() < names.size() ||
             HasLikelyValues(line, names, options);
    });
  };
  const bool lacks_label = fits(without(options.label));
  if (lacks_label == fits(without(options.weight))) {
    return LacksLabelOrWeight(options,
                              "Give the file a header, or list its own columns with --set "
                              "data.columns=[...].");
  }
  return without(lacks_label ? options.label : options.weight);
}

absl::StatusOr<CsvHeader> FitGivenColumns(const std::vector<SplitLine>& lines,
                                          const FormatOptions& options) {
  CsvHeader header{.dialect = DialectOf(lines[0].delimiter, options)};
  std::ranges::transform(options.columns, std::back_inserter(header.names), CanonicalName);
  std::vector<std::vector<std::string>> layouts;
  for (const std::vector<std::string>& omitted : AllowedOmissions(options)) {
    std::vector<std::string>& names = layouts.emplace_back(header.names);
    for (const std::string& name : omitted) std::erase(names, name);
  }

  // The file may have a header all the same, with these columns in any order.
  for (const SplitLine& line : lines) {
    for (const std::vector<std::string>& names : layouts) {
      if (std::ranges::is_permutation(line.cells, names))
        return CsvHeader{DialectOf(line.delimiter, options), line.cells, line.line};
    }
  }
  // The delimiter and layout that fit most lines win, so that a bad first line is reported as such.
  const std::vector<std::string>& all = layouts[0];
  std::optional<FitScore> best;
  std::string_view tied_delimiter;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view delimiter = lines[i].delimiter;
    if (i > 0 && lines[i - 1].delimiter == delimiter) continue;
    for (const std::vector<std::string>& names : layouts) {
      const FitScore fit = ScoreFit(lines, delimiter, names, options);
      if (!best || fit > *best) {
        best = fit;
        header = {DialectOf(delimiter, options), names};
        tied_delimiter = "";
      } else if (fit == *best && fit.lines > 0 && fit.has_delimiter &&
                 delimiter != header.dialect.delimiter) {
        tied_delimiter = delimiter;
      }
    }
  }
  // A control character is hardly ever part of a value.
  if (!tied_delimiter.empty() && !absl::ascii_iscntrl(header.dialect.delimiter[0])) {
    return Invalid("the first lines fit data.columns whether they are cut at ",
                   Quoted(header.dialect.delimiter), " or at ", Quoted(tied_delimiter),
                   ". Set data.delimiter.");
  }
  if (header.names.size() + 1 == all.size() && OmissionMovesFeatures(all, options)) {
    PS_ASSIGN_OR_RETURN(header.names,
                        ChooseOmission(lines, header.dialect.delimiter, all, options));
  }
  return header;
}

}  // namespace

absl::StatusOr<CsvHeader> FindCsvHeader(const RecordReader& reader, const FormatOptions& options) {
  const std::vector<SplitLine> lines = SplitFirstLines(reader, options);
  if (lines.empty())
    return Invalid("none of the first lines can be cut into cells: check their quotes");
  PS_ASSIGN_OR_RETURN(CsvHeader header, options.columns.empty() ? FindNamedHeader(lines, options)
                                                                : FitGivenColumns(lines, options));
  // Split at the wrong delimiter, a line with too many cells is one cell.
  for (const Record& record :
       header.names.size() == 1 ? reader.Peek({}, 1) : std::vector<Record>()) {
    for (const std::string_view delimiter : kDelimiters) {
      PS_RETURN_IF_ERROR(At(absl::StrCat("line ", record.line),
                            Cells().Split(record.text, {std::string(delimiter)})));
    }
  }
  return header;
}

}  // namespace parashard
