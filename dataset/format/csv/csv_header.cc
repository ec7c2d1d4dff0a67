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

// A line near the start of the file, cut at one possible delimiter.
struct Reading {
  std::string_view delimiter;
  size_t index;
  uint64_t line;
  std::vector<std::string> cells;
};

// By delimiter, the likeliest first, and then by line.
std::vector<Reading> Readings(const RecordReader& reader, const FormatOptions& options) {
  std::vector<Reading> readings;
  const std::string_view given[] = {options.delimiter};
  using Delimiters = std::span<const std::string_view>;
  for (const std::string_view delimiter :
       options.delimiter.empty() ? Delimiters(kDelimiters) : Delimiters(given)) {
    const Dialect dialect = DialectOf(delimiter, options);
    const std::vector<Record> records = reader.Peek(dialect, kLinesExamined);
    for (size_t index = 0; index < records.size(); ++index) {
      Cells cells;
      if (!cells.Split(records[index].text, dialect).ok() || cells.filled() == 0) continue;
      Reading& reading = readings.emplace_back(
          Reading{.delimiter = delimiter, .index = index, .line = records[index].line});
      for (size_t i = 0; i < cells.size(); ++i) reading.cells.push_back(CanonicalName(cells[i]));
    }
  }
  return readings;
}

CsvHeader FindNamedHeader(const std::vector<Reading>& readings, const FormatOptions& options) {
  std::vector<std::string> wanted = {options.label, options.weight};
  wanted.insert(wanted.end(), options.dense.begin(), options.dense.end());
  if (options.sparse) wanted.insert(wanted.end(), options.sparse->begin(), options.sparse->end());
  std::erase(wanted, "");
  std::ranges::transform(wanted, wanted.begin(), CanonicalName);
  const auto merit = [&](const Reading& reading) {
    const std::set<std::string_view> cells(reading.cells.begin(), reading.cells.end());
    const auto found = std::ranges::count_if(
        wanted, [&](const std::string& name) { return cells.contains(name); });
    // A title in prose may hold a column's name among its words.
    const bool is_prose = reading.delimiter == " " && options.delimiter.empty();
    return std::tuple(found > 0 && reading.cells.size() > 1 && !is_prose, found, !is_prose,
                      -static_cast<int64_t>(reading.index), reading.cells.size());
  };
  const Reading& best = *std::ranges::max_element(readings, {}, merit);
  return {DialectOf(best.delimiter, options), best.cells, best.line};
}

// `reading` has a cell for each of `names`.
bool HasLikelyValues(const Reading& reading, const std::vector<std::string>& names,
                     const FormatOptions& options) {
  return std::equal(names.begin(), names.end(), reading.cells.begin(),
                    [&](const std::string& name, const std::string& cell) {
                      return CouldBeIn(name, cell, options);
                    });
}

// How well a delimiter and a list of columns suit the first lines of a file with no header. Greater
// is better.
struct Fit {
  auto operator<=>(const Fit&) const = default;

  size_t lines = 0;  // With a cell for each column, and perhaps a delimiter at their end.
  bool has_delimiter = false;
  size_t exact_lines = 0;
  size_t likely_lines = 0;  // Their label and numbers could be such.
  size_t columns = 0;
};

Fit MeasureFit(std::span<const Reading> readings, std::string_view delimiter,
               const std::vector<std::string>& names, const FormatOptions& options) {
  Fit fit;
  for (const Reading& reading : readings) {
    if (reading.delimiter != delimiter) continue;
    const size_t cells = reading.cells.size();
    if (delimiter != " ") {
      fit.has_delimiter |= cells > 1;
      fit.columns = std::max(fit.columns, std::min(cells, options.columns.size()));
    }
    if (cells != names.size() && (cells != names.size() + 1 || !reading.cells.back().empty()))
      continue;
    ++fit.lines;
    fit.exact_lines += cells == names.size() ? 1 : 0;
    fit.likely_lines += HasLikelyValues(reading, names, options) ? 1 : 0;
  }
  return fit;
}

// For a file that has one column fewer than `all`, which could be the label or the weight.
absl::StatusOr<std::vector<std::string>> ChooseOmission(std::span<const Reading> readings,
                                                        std::string_view delimiter,
                                                        const std::vector<std::string>& all,
                                                        const FormatOptions& options) {
  const auto without = [&](const std::string& name) {
    std::vector<std::string> names = all;
    std::erase(names, CanonicalName(name));
    return names;
  };
  const auto fits = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(readings, [&](const Reading& reading) {
      return reading.delimiter != delimiter || reading.cells.size() < names.size() ||
             HasLikelyValues(reading, names, options);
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

absl::StatusOr<CsvHeader> FitGivenColumns(const std::vector<Reading>& readings,
                                          const FormatOptions& options) {
  CsvHeader header{.dialect = DialectOf(readings[0].delimiter, options)};
  std::ranges::transform(options.columns, std::back_inserter(header.names), CanonicalName);
  std::vector<std::vector<std::string>> layouts;
  for (const std::vector<std::string>& omitted : AllowedOmissions(options)) {
    std::vector<std::string>& names = layouts.emplace_back(header.names);
    for (const std::string& name : omitted) std::erase(names, name);
  }

  // The file may have a header all the same, with these columns in any order.
  for (const Reading& reading : readings) {
    for (const std::vector<std::string>& names : layouts) {
      if (std::ranges::is_permutation(reading.cells, names))
        return CsvHeader{DialectOf(reading.delimiter, options), reading.cells, reading.line};
    }
  }
  // The way of reading that suits most lines wins, so that a bad first line is reported as such.
  const std::vector<std::string>& all = layouts[0];
  std::optional<Fit> best;
  std::string_view rival;
  for (size_t i = 0; i < readings.size(); ++i) {
    const std::string_view delimiter = readings[i].delimiter;
    if (i > 0 && readings[i - 1].delimiter == delimiter) continue;
    for (const std::vector<std::string>& names : layouts) {
      const Fit fit = MeasureFit(readings, delimiter, names, options);
      if (!best || fit > *best) {
        best = fit;
        header = {DialectOf(delimiter, options), names};
        rival = "";
      } else if (fit == *best && fit.lines > 0 && fit.has_delimiter &&
                 delimiter != header.dialect.delimiter) {
        rival = delimiter;
      }
    }
  }
  // A control character is hardly ever part of a value.
  if (!rival.empty() && !absl::ascii_iscntrl(header.dialect.delimiter[0])) {
    return Invalid("the first lines fit data.columns whether they are cut at ",
                   Quoted(header.dialect.delimiter), " or at ", Quoted(rival),
                   ". Set data.delimiter.");
  }
  if (header.names.size() + 1 == all.size() && OmissionMovesFeatures(all, options)) {
    PS_ASSIGN_OR_RETURN(header.names,
                        ChooseOmission(readings, header.dialect.delimiter, all, options));
  }
  return header;
}

}  // namespace

absl::StatusOr<CsvHeader> FindCsvHeader(const RecordReader& reader, const FormatOptions& options) {
  const std::vector<Reading> readings = Readings(reader, options);
  if (readings.empty())
    return Invalid("none of the first lines can be cut into cells: check their quotes");
  PS_ASSIGN_OR_RETURN(CsvHeader header, options.columns.empty()
                                            ? FindNamedHeader(readings, options)
                                            : FitGivenColumns(readings, options));
  // Cut at the wrong delimiter, a line with too many cells is one cell.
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
