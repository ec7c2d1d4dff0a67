#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/json.h"
#include "common/text.h"
#include "nlohmann/json.hpp"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/python_host.h"
#include "worker/data_report.h"

namespace parashard {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

double Mean(double sum, uint64_t count) { return count > 0 ? sum / count : 0; }

// The first column is aligned left, and the others right.
std::string Aligned(const std::vector<Row>& rows) {
  if (rows.size() < 2) return "";
  std::vector<int> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppendFormat(&text, "  %*s", i == 0 ? -widths[i] : widths[i], row[i]);
    text += "\n";
  }
  return text;
}

std::string AsText(const JobConfig& job, const Schema& schema, const DataReport::Part& part) {
  const DataProfile& data = part.profile;
  const auto percent = [&](double count) {
    return absl::StrFormat("%.1f%%", 100 * Mean(count, data.rows));
  };
  const auto name = [](const std::string& text) {
    const std::string quoted = Quoted(text);
    return quoted.substr(1, quoted.size() - 2) == text ? text : quoted;
  };
  std::string text = absl::StrCat(
      part.name, ": ", Counted(data.rows, "row"), " in ", Counted(part.files, "file"), ", ",
      job.model.loss == Loss::kLogistic
          ? absl::StrCat(WithCommas(std::llround(data.label_sum)), " positive (",
                         percent(data.label_sum), ")")
          : absl::StrCat("mean label ", Mean(data.label_sum, data.rows)),
      ", ", WithCommas(data.bad_row_count), " rejected; ", FormatBytes(data.bytes),
      " in memory, about ", Counted(data.keys.count(), "distinct id"), "\n");
  for (const std::string& row : data.first_bad_rows)
    absl::StrAppend(&text, "  rejected ", row, "\n");
  std::vector<Row> slots = {{"sparse", "filled", "ids a row", "at most", "distinct"}};
  for (size_t i = 0; i < data.slots.size(); ++i) {
    const DataProfile::Slot& slot = data.slots[i];
    slots.push_back({name(schema.slots[i].name), percent(slot.filled),
                     absl::StrFormat("%.2f", Mean(slot.ids, data.rows)), WithCommas(slot.most_ids),
                     WithCommas(slot.distinct.count())});
  }
  std::vector<Row> dense = {{"dense", "filled", "min", "mean", "max"}};
  for (size_t i = 0; i < data.dense.size(); ++i) {
    const DataProfile::Column& column = data.dense[i];
    Row& row = dense.emplace_back(Row{name(schema.dense[i]), percent(column.filled)});
    if (column.filled > 0)
      row.insert(row.end(), {absl::StrCat(column.min), absl::StrCat(column.sum / column.filled),
                             absl::StrCat(column.max)});
  }
  return text + Aligned(slots) + Aligned(dense);
}

std::string AsText(const JobConfig& job, const DataReport& report) {
  std::vector<std::string> paragraphs;
  paragraphs.reserve(report.parts.size() + 1);
  for (const DataReport::Part& part : report.parts)
    paragraphs.push_back(AsText(job, report.schema, part));
  if (!report.notes.empty())
    paragraphs.push_back(absl::StrCat("note: ", absl::StrJoin(report.notes, "\nnote: "), "\n"));
  return absl::StrJoin(paragraphs, "\n");
}

std::string AsJson(const JobConfig& job, const DataReport& report) {
  Json json = Json::object();
  for (const DataReport::Part& part : report.parts) {
    const DataProfile& data = part.profile;
    Json& out = json[part.name] = {{"files", part.files},
                                   {"rows", data.rows},
                                   {"rejected_rows", data.bad_row_count},
                                   {"first_rejected", data.first_bad_rows},
                                   {"mean_label", Mean(data.label_sum, data.rows)},
                                   {"bytes", data.bytes},
                                   {"distinct_ids", data.keys.count()},
                                   {"sparse", Json::array()},
                                   {"dense", Json::array()}};
    if (job.model.loss == Loss::kLogistic) out["positives"] = std::llround(data.label_sum);
    for (size_t i = 0; i < data.slots.size(); ++i) {
      const DataProfile::Slot& slot = data.slots[i];
      out["sparse"].push_back({{"name", report.schema.slots[i].name},
                               {"filled", slot.filled},
                               {"ids", slot.ids},
                               {"most_ids", slot.most_ids},
                               {"distinct_ids", slot.distinct.count()}});
    }
    for (size_t i = 0; i < data.dense.size(); ++i) {
      const DataProfile::Column& column = data.dense[i];
      // Those of an empty column are not finite, and become null.
      out["dense"].push_back({{"name", report.schema.dense[i]},
                              {"filled", column.filled},
                              {"min", column.min},
                              {"mean", column.sum / static_cast<double>(column.filled)},
                              {"max", column.max}});
    }
  }
  json["notes"] = report.notes;
  json["errors"] = report.errors;
  return JsonText(json) + "\n";
}

absl::Status Check(Process& process, const JobConfig& job, bool as_json) {
  PS_ASSIGN_OR_RETURN(const DataReport report, DataReport::Make(job, process.cancellation()));
  PS_RETURN_IF_ERROR(Process::Print(as_json ? AsJson(job, report) : AsText(job, report)));
  return report.errors.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(report.errors, "\n"));
}

}  // namespace

Exit CheckData(Process& process, const DataCheckFlags& flags) {
  const absl::StatusOr<JobConfig> job = LoadJob(process, flags.job, flags.overrides);
  if (!job.ok()) return process.Fail(job.status(), Exit::kUsageError);
  for (const std::string& notice : job->notices) process.console().Log(notice);
  return process.Finish(Check(process, *job, flags.json));
}

}  // namespace parashard
