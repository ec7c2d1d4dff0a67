#include "worker/report/comparison.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "common/text.h"
#include "worker/report/chart.h"
#include "worker/report/html.h"

namespace parashard {
namespace {

// One line for each run. `x` is a field of the records of `event`.
std::string CompareCurves(std::span<const Run> runs, const char* event, const char* x,
                          const char* field, Chart chart) {
  std::map<double, std::vector<std::optional<double>>> values;
  for (size_t run = 0; run < runs.size(); ++run) {
    chart.lines.push_back({runs[run].job.title});
    for (const MetricsRecord* record : LineOf(runs[run].records, event))
      values.try_emplace(record->Get(x).value_or(0), runs.size()).first->second[run] =
          record->Get(field);
  }
  for (const auto& [at, of_runs] : values) {
    chart.points.push_back({at, ShortNumber(at)});
    for (size_t run = 0; run < runs.size(); ++run) chart.lines[run].values.push_back(of_runs[run]);
  }
  chart.spans_gaps = true;
  return chart.ToHtml();
}

// A row is left out if it is empty or, with `only_differences`, the same for all runs.
std::string CompareCells(const std::vector<std::string>& names, std::span<const Run> runs,
                         const std::vector<std::map<std::string, std::string>>& cells,
                         bool only_differences) {
  std::string html = R"(<div class="wide"><table><tr><th></th>)";
  for (const Run& run : runs) html += HtmlElement("th", run.job.title);
  html += "</tr>\n";
  for (const std::string& name : names) {
    std::set<std::string> distinct;
    std::string row;
    for (const auto& of_run : cells)
      row +=
          HtmlElement("td", *distinct.insert(of_run.contains(name) ? of_run.at(name) : "").first);
    if (distinct.size() > 1 || (!only_differences && !distinct.contains("")))
      absl::StrAppend(&html, "<tr>", HtmlElement("th", name), row, "</tr>\n");
  }
  return html + "</table></div>\n";
}

std::string CompareResults(std::span<const Run> runs) {
  std::vector<std::string> names;
  std::vector<std::map<std::string, std::string>> cells;
  for (const Run& run : runs) {
    auto& own = cells.emplace_back();
    for (const MetricsRecord* record :
         {LastOf(run.records, "test"), BestValidation(run.records), LastOf(run.records, "epoch"),
          LastOf(run.records, "pass")}) {
      for (const char* field : {"auc", "grouped_auc", "loss", "calibration", "epoch"}) {
        const std::optional<double> value = record != nullptr ? record->Get(field) : std::nullopt;
        if (!value) continue;
        const std::string name =
            absl::StrCat(record->event == "epoch" ? "training" : record->event, " ", field);
        own[name] = ShortNumber(*value);
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
  }
  return CompareCells(names, runs, cells, /*only_differences=*/false);
}

std::string CompareSettings(std::span<const Run> runs) {
  std::set<std::string> names;
  std::vector<std::map<std::string, std::string>> cells;
  for (const Run& run : runs) {
    cells.emplace_back(run.job.facts.begin(), run.job.facts.end());
    for (const auto& [name, value] : run.job.facts) names.insert(name);
  }
  return CompareCells({names.begin(), names.end()}, runs, cells, /*only_differences=*/true);
}

}  // namespace

std::string ComparisonPage(std::span<const Run> runs) {
  std::string charts;
  for (const auto& [field, name] : {std::pair{"loss", "loss"}, {"auc", "AUC"}}) {
    for (const auto& [event, x, data, x_title] :
         {std::tuple{"validation", "epoch", "Validation ", "epoch"},
          {"progress", "total_samples", "Training ", "samples trained on"},
          {"pass", "total_samples", "Partitions' ", "samples trained on"}}) {
      charts += CompareCurves(runs, event, x, field, {absl::StrCat(data, name), x_title});
    }
  }
  const std::string title = Counted(runs.size(), "run") + " side by side";
  return absl::StrCat(kPageHead, HtmlElement("title", title), HtmlElement("h1", title),
                      CompareResults(runs), "<h2>Curves</h2><main>", charts,
                      "</main><h2>Settings that differ</h2>", CompareSettings(runs), "</html>\n");
}

}  // namespace parashard
