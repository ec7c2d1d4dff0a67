#include "worker/config/online_section.h"

#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr uint32_t kMaxPartitionsPerDay = 1440;

std::optional<Day> ReadDay(Section& online, std::string_view key) {
  const std::optional<std::string> text = online.Text(key);
  if (!text) return std::nullopt;
  const absl::StatusOr<Day> day = ParseDay(*text);
  if (!day.ok()) online.Reject(key, absl::StrCat("is wrong: ", day.status().message()));
  return day.value_or(1);
}

std::vector<std::string> ReadPartitionNames(Section& online) {
  std::vector<std::string> names = online.Texts("passes").value_or(std::vector<std::string>{"1"});
  if (uint32_t count = 0; !online.IsList("passes")) {
    const bool is_count = absl::SimpleAtoi(names[0], &count) && count <= kMaxPartitionsPerDay;
    names.clear();
    while (is_count && names.size() < count) names.push_back(absl::StrCat(names.size()));
  }
  const std::set<std::string> distinct(names.begin(), names.end());
  if (!names.empty() && names.size() <= kMaxPartitionsPerDay && distinct.size() == names.size())
    return names;
  online.Reject("passes", absl::StrCat("must be a number from 1 to ", kMaxPartitionsPerDay,
                                       ", or a list of different names"));
  return {"0"};
}

std::set<Partition> ReadPartitions(Section& online, std::string_view key,
                                   const OnlineSettings& settings) {
  std::set<Partition> partitions;
  const auto unpadded = [](const std::string& name) {
    return name.substr(std::min(name.find_first_not_of('0'), name.size()));
  };
  for (const std::string& entry : online.Texts(key).value_or(std::vector<std::string>())) {
    const std::pair<std::string, std::string> pieces =
        absl::StrSplit(entry, absl::MaxSplits('/', 1));
    const absl::StatusOr<Day> day = ParseDay(pieces.first);
    bool is_known = false;
    for (uint32_t index = 0; day.ok() && index < settings.partition_names.size(); ++index) {
      if (!pieces.second.empty() &&
          unpadded(pieces.second) != unpadded(settings.partition_names[index]))
        continue;
      partitions.insert({*day, index});
      is_known = true;
    }
    if (!is_known && day.ok()) {
      online.Reject(key, absl::StrCat("has ", Quoted(entry), ", but a day's partitions are ",
                                      Listed(settings.partition_names)));
    } else if (!is_known) {
      online.Reject(key, absl::StrCat("must list days or partitions, such as ",
                                      Quoted(settings.NameOf({settings.first_day, 0})), ", not ",
                                      Quoted(entry)));
    }
  }
  return partitions;
}

ShrinkRule ReadShrink(Section shrink) {
  ShrinkRule rule;
  for (const auto& [key, value] : {std::pair{"decay", &rule.decay},
                                   {"min_score", &rule.min_score},
                                   {"miss_weight", &rule.miss_weight},
                                   {"click_weight", &rule.click_weight}}) {
    *value = shrink.Number(key).value_or(*value);
    if (!rule.Validate().ok())
      shrink.Reject(key, value == &rule.decay ? "must be from 0 to 1" : "must be finite");
  }
  rule.max_unseen_days = shrink.Integer("max_unseen_days", 0, std::numeric_limits<Day>::max())
                             .value_or(rule.max_unseen_days);
  return rule;
}

// Two partitions with one path would be trained on twice.
void CheckPattern(Section& section, std::string_view key, const std::string& pattern,
                  const OnlineSettings& settings) {
  const std::string first = settings.Fill(pattern, {1, 0});
  const auto reject = [&](std::string_view complaint) {
    section.Reject(key, absl::StrCat(complaint, ": ", Quoted(pattern)));
  };
  if (absl::StrContains(first, "{day") || absl::StrContains(first, "{pass")) {
    reject("has a field that is none of {day}, {day:%Y-%m-%d}, {pass} and {pass:02}");
  } else if (first == settings.Fill(pattern, {2, 0})) {
    reject("needs {day} in an online job");
  } else if (settings.partition_names.size() > 1 && first == settings.Fill(pattern, {1, 1})) {
    reject("needs {pass}, as a day has several");
  }
}

}  // namespace

std::optional<OnlineSettings> ReadOnline(Section online, Section data,
                                         const std::vector<std::string>& patterns) {
  constexpr std::string_view kPolicies[] = {"wait", "skip", "fail"};
  if (online.Keys().empty()) {
    const auto has_day = [](const std::string& pattern) {
      return absl::StrContains(pattern, "{day");
    };
    if (std::ranges::any_of(patterns, has_day))
      data.Reject("train", "has {day}, which needs an [online] section");
    return std::nullopt;
  }
  OnlineSettings settings{.first_day = ReadDay(online, "first_day").value_or(0),
                          .last_day = ReadDay(online, "last_day"),
                          .partition_names = ReadPartitionNames(online),
                          .done_file = online.Text("done_file").value_or("")};
  if (settings.first_day == 0)
    online.Reject("first_day", "is required: it is the first day of data, as YYYYMMDD");
  if (settings.last_day.value_or(settings.first_day) < settings.first_day)
    online.Reject("last_day", "is before online.first_day");
  if (settings.done_file.empty()) {
    online.Reject("done_file",
                  "is required: it names the file that says that a partition is whole");
  }
  const auto has_pass = [](const std::string& pattern) {
    return absl::StrContains(pattern, "{pass");
  };
  if ((has_pass(settings.done_file) || std::ranges::any_of(patterns, has_pass)) &&
      std::ranges::count(online.Keys(), "passes") == 0) {
    online.Reject("passes", "is required with {pass}: it says how many a day has");
  }
  CheckPattern(online, "done_file", settings.done_file, settings);
  for (const std::string& pattern : patterns) CheckPattern(data, "train", pattern, settings);

  settings.if_late = online.Choice<IfLate>("if_late", kPolicies).value_or(settings.if_late);
  settings.late_after =
      Seconds(online.Integer("patience", 0, 1'000'000'000).value_or(settings.late_after.count()));
  settings.skip = ReadPartitions(online, "skip", settings);
  settings.accept = ReadPartitions(online, "accept", settings);
  settings.drift_checks = online.Boolean("drift_checks").value_or(settings.drift_checks);
  settings.drift_ignore = online.Texts("drift_ignore").value_or(settings.drift_ignore);
  settings.max_refusals =
      online.Integer("max_refusals", 1, 1'000'000'000).value_or(settings.max_refusals);
  settings.min_auc = online.Number("min_auc");
  if (const double auc = settings.min_auc.value_or(0); !(auc >= 0 && auc <= 1))
    online.Reject("min_auc", "must be from 0 to 1");
  settings.max_loss = online.Number("max_loss");
  if (!(settings.max_loss.value_or(0) >= 0)) online.Reject("max_loss", "must be 0 or more");
  settings.shrink = ReadShrink(online.Child("shrink"));
  return settings;
}

}  // namespace parashard
