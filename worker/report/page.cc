#include "worker/report/page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "absl/strings/str_format.h"
#include "common/text.h"
#include "worker/report/chart.h"
#include "worker/report/html.h"
#include "worker/report/time_breakdown.h"

namespace parashard {
namespace {

// Empty unless the job validates.
std::string ChartsByEpoch(const Records& records) {
  std::map<double, const MetricsRecord*> epochs;
  for (const MetricsRecord* epoch : LineOf(records, "epoch"))
    epochs[epoch->Get("epoch").value_or(0)] = epoch;
  const std::vector<const MetricsRecord*> validations = LineOf(records, "validation");
  std::string html;
  for (const auto& [field, title] : {std::pair{"loss", "Loss"}, {"auc", "AUC"}}) {
    Chart chart{.title = absl::StrCat(title, " by epoch"),
                .x_title = "epoch",
                .lines = {{"training"}, {"validation"}}};
    for (const MetricsRecord* validation : validations) {
      const double epoch = validation->Get("epoch").value_or(0);
      chart.points.push_back({epoch, absl::StrCat(epoch)});
      chart.lines[0].values.push_back(epochs.contains(epoch) ? epochs[epoch]->Get(field)
                                                             : std::nullopt);
      chart.lines[1].values.push_back(validation->Get(field));
    }
    html += chart.ToHtml();
  }
  return html;
}

std::string ReliabilityChart(const MetricsRecord* record) {
  if (record == nullptr) return "";
  Chart chart{.title = absl::StrCat("Calibration by score, on the ", record->event, " data"),
              .x_title = "mean score of a tenth of the samples",
              .lines = {{"mean label"}, {"if calibrated"}}};
  for (int band = 1; const auto score = record->Get(absl::StrCat("predicted_", band)); ++band) {
    chart.points.push_back({*score, ShortNumber(*score)});
    chart.lines[0].values.push_back(record->Get(absl::StrCat("observed_", band)));
    chart.lines[1].values.push_back(score);
  }
  return chart.ToHtml();
}

std::string Charts(const Records& records) {
  std::vector<const MetricsRecord*> points = LineOf(records, "pass");
  const bool is_online = !points.empty();
  if (!is_online) points = LineOf(records, "progress");
  Chart blank{.x_title = is_online ? "partition" : "samples trained on"};
  for (const MetricsRecord* point : points) {
    const double samples = point->Get("total_samples").value_or(0);
    blank.points.push_back(is_online ? Chart::Point{static_cast<double>(blank.points.size()),
                                                    point->partition, point->published == false}
                                     : Chart::Point{samples, ShortNumber(samples)});
  }
  const auto chart = [&](std::string title,
                         std::initializer_list<std::pair<const char*, const char*>> lines,
                         bool from_zero = false) {
    Chart drawn = blank;
    drawn.title = std::move(title);
    drawn.starts_at_zero = from_zero;
    for (const auto& [field, name] : lines) {
      Chart::Line& line = drawn.lines.emplace_back(Chart::Line{name});
      for (const MetricsRecord* point : points) line.values.push_back(point->Get(field));
    }
    return drawn.ToHtml();
  };
  const bool has_marks = std::ranges::any_of(blank.points, &Chart::Point::is_marked);
  return absl::StrCat(
      "<p>Each sample is scored before it is trained on.",
      is_online ? " Held-out samples are scored again by the version that their partition made."
                : "",
      has_marks ? " A red bar marks a partition that gave no published version. The history below "
                  "says why."
                : "",
      "</p><main>", ChartsByEpoch(records), ReliabilityChart(BestValidation(records)),
      ReliabilityChart(LastOf(records, "test")),
      chart("Loss", {{"loss", "all samples"}, {"holdout_loss", "held out"}}),
      chart("AUC",
            {{"auc", "all samples"}, {"holdout_auc", "held out"}, {"grouped_auc", "grouped"}}),
      chart("Calibration: predicted over observed", {{"calibration", "calibration"}}),
      chart("Samples a second", {{"samples_per_second", "samples"}}, true),
      chart("Table size", {{"rows", "rows"}, {"candidates", "keys not yet admitted"}}, true),
      "</main>");
}

std::string TimeSpent(const Records& records) {
  TimeBreakdown::Totals totals{};
  for (size_t i = 0; i < totals.size(); ++i) {
    const std::string field = absl::StrCat(kActivityNames[i], "_seconds");
    for (const MetricsRecord& record : records) totals[i] += record.Get(field).value_or(0);
  }
  const double all = std::reduce(totals.begin(), totals.end());
  if (all == 0) return "";
  std::string bar;
  std::string legend;
  for (size_t i = 0; i < totals.size(); ++i) {
    absl::StrAppendFormat(&bar, R"(<i class="c%d" style="width: %.2f%%"></i>)", i,
                          100 * totals[i] / all);
    absl::StrAppendFormat(&legend, R"(<span><i class="c%d"></i>%s %.0f%% (%s)</span> )", i,
                          kActivityNames[i], 100 * totals[i] / all,
                          FormatSeconds(Seconds(totals[i])));
  }
  return absl::StrCat(R"(<h2>Where a trainer's time went</h2><div class="bar">)", bar, "</div>",
                      legend, "\n");
}

std::string StepOf(const MetricsRecord& record) {
  if (record.event == "epoch") return absl::StrCat("epoch ", record.Get("epoch").value_or(0));
  if (record.event == "validation")
    return absl::StrCat("validation of epoch ", record.Get("epoch").value_or(0));
  if (record.event == "day_end") return "end of " + record.partition;
  return record.partition.empty() ? record.event : record.partition;
}

std::string ResultOf(const MetricsRecord& record) {
  if (record.event == "skip") return "skipped: " + record.reason;
  if (record.event == "validation")
    return record.Get("epoch") == record.Get("best_epoch") ? "the best so far" : "";
  if (record.event == "regroup")
    return absl::StrCat("trainers: ", record.Get("trainers").value_or(0));
  if (record.event == "start")
    return record.Get("from_version") ? absl::StrCat("from version ", *record.Get("from_version"))
                                      : "";
  if (!record.published) return "";
  const char* unpublished = record.Get("version") ? "unpublished" : "refused";
  const std::optional<double> deleted = record.Get("deleted_rows");
  return absl::StrCat(
      *record.published ? "published" : unpublished,
      record.reason.empty() ? "" : ": " + record.reason,
      deleted ? absl::StrCat("; deleted ", Counted(std::llround(*deleted), "row")) : "");
}

std::string History(const Records& records) {
  constexpr size_t kMostRows = 300;
  struct Column {
    const char* field;
    const char* title;
    bool is_count;
  };
  std::vector<Column> columns = {{"version", "Version", true},
                                 {"samples", "Samples", true},
                                 {"loss", "Loss", false},
                                 {"auc", "AUC", false},
                                 {"grouped_auc", "Grouped AUC", false},
                                 {"calibration", "Calibration", false},
                                 {"holdout_loss", "Held-out loss", false},
                                 {"holdout_auc", "Held-out AUC", false},
                                 {"rows", "Rows", true}};
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::none_of(records, [&](const MetricsRecord& record) {
      return record.event != "progress" && record.Get(column.field);
    });
  });
  std::string html = R"(<h2>History, newest first</h2><div class="wide"><table><tr><th>Step</th>)";
  for (const Column& column : columns) html += HtmlElement("th", column.title);
  html += "<th></th></tr>\n";
  size_t rows = 0;
  for (const MetricsRecord& record : std::views::reverse(records)) {
    if (record.event == "progress") continue;
    if (++rows > kMostRows) break;
    html += "<tr>" + HtmlElement("td", StepOf(record));
    for (const Column& column : columns) {
      const std::optional<double> value = record.Get(column.field);
      if (!value) {
        html += "<td></td>";
      } else {
        html += HtmlElement("td", column.is_count ? WithCommas(std::llround(*value))
                                                  : absl::StrFormat("%.4f", *value));
      }
    }
    html += HtmlElement("td", ResultOf(record)) + "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace

std::string ReportPage(const JobSummary& job, const Records& records) {
  std::string html =
      absl::StrCat(kPageHead, HtmlElement("title", job.title), HtmlElement("h1", job.title), "\n",
                   Charts(records), TimeSpent(records), "<h2>The job</h2><table>");
  for (const auto& [name, value] : job.facts) {
    absl::StrAppend(&html, "<tr>", HtmlElement("th", name), HtmlElement("td", value), "</tr>\n");
  }
  return absl::StrCat(html, "</table>", History(records), "</html>\n");
}

}  // namespace parashard
