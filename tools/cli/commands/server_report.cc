#include "tools/cli/commands/server_report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/telemetry/metrics.h"
#include "common/text.h"

namespace parashard {
namespace {

using MaybeValue = std::optional<double>;

// A status, to be looked up by metric and labels.
class MetricSamples {
 public:
  explicit MetricSamples(const proto::ServerStatusT& status) {
    for (const auto& sample : status.samples) {
      Labels labels;
      for (size_t i = 0; i + 1 < sample->labels.size(); i += 2) {
        labels[sample->labels[i]] = sample->labels[i + 1];
      }
      if (sample->name == "server_table_dim") tables_.push_back(labels["table"]);
      totals_[sample->name] += values_[{sample->name, labels}] = sample->value;
      times_[sample->name] = sample->time;
    }
  }

  // With no labels, the sum over all.
  MaybeValue Value(const std::string& name, const Labels& labels = {}) const {
    return labels.empty() ? Find(totals_, name) : Find(values_, std::pair(name, labels));
  }

  MaybeValue SecondsSince(const MetricSamples& earlier, const std::string& name) const {
    const MaybeValue start = Find(earlier.times_, name);
    const MaybeValue end = Find(times_, name);
    return start && end && *end > *start ? MaybeValue(*end - *start) : std::nullopt;
  }

  MaybeValue Rate(const MetricSamples& earlier, const std::string& name,
                  const Labels& labels = {}) const {
    // The first table may be newer than `earlier`. Its metrics are read along with this one.
    const MaybeValue seconds =
        SecondsSince(earlier, earlier.Value(name) ? name : "server_resident_bytes");
    const MaybeValue value = Value(name, labels);
    if (!seconds || !value) return std::nullopt;
    return std::max(0.0, *value - earlier.Value(name, labels).value_or(0)) / *seconds;
  }

  const std::vector<std::string>& tables() const { return tables_; }

 private:
  template <typename Key>
  static MaybeValue Find(const std::map<Key, double>& values, const Key& key) {
    const auto found = values.find(key);
    return found == values.end() ? std::nullopt : MaybeValue(found->second);
  }

  std::map<std::pair<std::string, Labels>, double> values_;
  std::map<std::string, double> totals_;
  std::map<std::string, double> times_;
  std::vector<std::string> tables_;
};

Report Rounded(MaybeValue value) { return value ? Report(std::llround(*value)) : Report(); }

Report DescribeTable(const MetricSamples& before, const MetricSamples& now,
                     const std::string& name) {
  const auto rows = [&](const char* tier) {
    return now.Value("server_rows", {{"table", name}, {"tier", tier}}).value_or(0);
  };
  const auto rate = [&](const char* operation) {
    return Rounded(
        now.Rate(before, "server_moved_rows_total", {{"table", name}, {"operation", operation}}));
  };
  return {{"name", name},
          {"dim", Rounded(now.Value("server_table_dim", {{"table", name}}))},
          {"rows", Rounded(rows("memory") + rows("disk"))},
          {"rows_in_memory", Rounded(rows("memory"))},
          {"memory_bytes", Rounded(now.Value("server_table_bytes", {{"table", name}}))},
          {"pulled_rows_per_second", rate("pull")},
          {"pushed_rows_per_second", rate("push")}};
}

// The share of the rows used since the server's start that were found in memory.
Report HitRate(const MetricSamples& now) {
  const double used = now.Value("server_moved_rows_total").value_or(0);
  if (used == 0) return {};
  return std::max(0.0, 1 - now.Value("server_disk_lookups_total").value_or(0) / used);
}

// Gathers those parts of a line whose values are known.
class Line {
 public:
  explicit Line(const Report& report) : report_(report) {}

  template <typename Format>
  Line& Add(const char* key, Format format, std::string_view before, std::string_view after = "") {
    if (report_[key].is_null()) return *this;
    parts_.push_back(absl::StrCat(before, format(report_[key].get<double>()), after));
    return *this;
  }

  std::string Under(std::string_view title) const {
    return parts_.empty() ? "" : absl::StrFormat("  %-9s %s\n", title, absl::StrJoin(parts_, ", "));
  }

 private:
  const Report& report_;
  std::vector<std::string> parts_;
};

std::string Duration(double seconds) { return FormatSeconds(Seconds(seconds)); }
std::string Percent(double share) { return absl::StrFormat("%.1f%%", 100 * share); }

}  // namespace

bool CanComputeRates(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later) {
  const MetricSamples before(earlier);
  const MetricSamples now(later);
  // Checks one metric of each publisher. A server that is recovering has no table metrics yet.
  return now.SecondsSince(before, "server_uptime_seconds") > 0.9 &&
         (later.health != "ready" || now.SecondsSince(before, "server_resident_bytes") > 0.9);
}

void Describe(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later,
              Report& report) {
  const MetricSamples before(earlier);
  const MetricSamples now(later);
  const auto value = [&](const char* name, const Labels& labels = {}) {
    return Rounded(now.Value(name, labels));
  };
  const auto rate = [&](const char* name) { return Rounded(now.Rate(before, name)); };
  const MaybeValue saved = now.Value("server_checkpoint_timestamp_seconds");
  const MaybeValue budget = now.Value("server_memory_budget_bytes");
  report.update(Report{{"state", later.health},
                       {"uptime_seconds", value("server_uptime_seconds")},
                       {"version", value("server_version")},
                       {"clients", value("server_clients")},
                       {"connections", value("server_connections")},
                       {"requests_per_second", rate("server_requests_total")},
                       {"received_bytes_per_second", rate("server_received_bytes_total")},
                       {"sent_bytes_per_second", rate("server_sent_bytes_total")},
                       {"open_requests", value("server_open_requests")},
                       {"waiting_requests", value("server_waiting_requests")},
                       {"resident_bytes", value("server_resident_bytes")},
                       {"memory_budget_bytes", Rounded(budget > 0 ? budget : std::nullopt)},
                       {"hit_rate", HitRate(now)},
                       {"log_bytes", value("server_disk_bytes", {{"kind", "log"}})},
                       {"snapshot_bytes", value("server_disk_bytes", {{"kind", "snapshot"}})},
                       {"spill_bytes", value("server_disk_bytes", {{"kind", "spill"}})},
                       {"checkpoint_age_seconds",
                        Rounded(saved ? MaybeValue(std::max(0.0, UnixTime() - *saved)) : saved)},
                       {"staleness_steps", value("server_staleness_steps")},
                       {"primaries", value("server_partitions", {{"role", "primary"}})},
                       {"backups", value("server_partitions", {{"role", "backup"}})},
                       {"replication_lag_records", value("server_replication_lag_records")},
                       {"under_replicated",
                        std::llround(now.Value("cluster_under_replicated_partitions").value_or(0))},
                       {"tables", Report::array()},
                       {"waits", later.waits}});
  for (const std::string& name : now.tables()) {
    report["tables"].push_back(DescribeTable(before, now, name));
  }
  if (later.health == "ready" && !CanComputeRates(earlier, later)) report["state"] = "busy";
}

std::string ReportAsText(size_t index, const Report& report) {
  std::string text = absl::StrCat("server ", index, " (", report["endpoint"].get<std::string>(),
                                  "): ", report["state"].get<std::string>(), "\n");
  if (!report["error"].is_null())
    absl::StrAppend(&text, "  ", report["error"].get<std::string>(), "\n");
  if (!report.contains("tables")) return text;
  const auto line = [&] { return Line(report); };
  text += line()
              .Add("uptime_seconds", Duration, "up for ")
              .Add("version", WithCommas, "serving version ")
              .Add("checkpoint_age_seconds", Duration, "last checkpoint ", " ago")
              .Under("history");
  text += line()
              .Add("clients", WithCommas, "", " active")
              .Add("connections", WithCommas, "connections ")
              .Add("staleness_steps", WithCommas, "lead in steps ")
              .Under("clients");
  text += line()
              .Add("requests_per_second", WithCommas, "", " a second")
              .Add("received_bytes_per_second", FormatBytes, "in ", "/s")
              .Add("sent_bytes_per_second", FormatBytes, "out ", "/s")
              .Add("open_requests", WithCommas, "", " open")
              .Add("waiting_requests", WithCommas, "", " held back")
              .Under("requests");
  text += line()
              .Add("resident_bytes", FormatBytes, "", " in use")
              .Add("memory_budget_bytes", FormatBytes, "budget ")
              .Add("hit_rate", Percent, "hit rate ")
              .Under("memory");
  text += line()
              .Add("log_bytes", FormatBytes, "log ")
              .Add("snapshot_bytes", FormatBytes, "snapshots ")
              .Add("spill_bytes", FormatBytes, "spill ")
              .Under("disk");
  if (!report["replication_lag_records"].is_null()) {
    text += line()
                .Add("primaries", WithCommas, "primary of ")
                .Add("backups", WithCommas, "backup of ")
                .Add("replication_lag_records", WithCommas, "records not yet replicated ")
                .Under(report.value("is_draining", false) ? "draining" : "replicas");
  }
  for (const Report& table : report["tables"]) {
    text += Line(table)
                .Add("dim", WithCommas, Quoted(table["name"].get<std::string>()) + ": dim ")
                .Add("rows", WithCommas, "rows ")
                .Add("rows_in_memory", WithCommas, "in memory ")
                .Add("memory_bytes", FormatBytes, "taking ")
                .Add("pulled_rows_per_second", WithCommas, "pulled ", "/s")
                .Add("pushed_rows_per_second", WithCommas, "pushed ", "/s")
                .Under("table");
  }
  for (const Report& wait : report["waits"]) {
    absl::StrAppendFormat(&text, "  %-9s %s\n", "waiting", wait.get<std::string>());
  }
  return text;
}

}  // namespace parashard
