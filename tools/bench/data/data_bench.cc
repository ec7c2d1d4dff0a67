#include <cmath>

#include "absl/strings/str_format.h"
#include "common/clock.h"
#include "common/io/file_system.h"
#include "common/random.h"
#include "dataset/dataset.h"
#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {
namespace {

constexpr size_t kRows = 500'000;
constexpr int kCounts = 13;
constexpr int kIds = 26;
constexpr int kLoadRounds = 5;

// Rows like those of Criteo's log: small counts and hashed ids, with one cell in eight empty.
std::string Generate(Format format, size_t rows) {
  const bool has_cells = format == Format::kCriteo;
  Random random(0);
  std::string text;
  for (size_t row = 0; row < rows; ++row) {
    absl::StrAppend(&text, has_cells ? "" : "1 ", random.Below(4) / 3);
    for (int column = 0; column < kCounts + kIds; ++column) {
      const bool is_count = column < kCounts;
      const auto number = static_cast<uint64_t>(std::exp(random.Uniform() * (is_count ? 7 : 14)));
      const uint32_t id = Mix(number * kIds + column);
      if (random.Below(8) == 0) {
        text += has_cells ? "\t" : " 0";
      } else if (has_cells && !is_count) {
        absl::StrAppendFormat(&text, "\t%08x", id);
      } else {
        absl::StrAppend(&text, has_cells ? "\t" : " 1 ", is_count ? number : id);
      }
    }
    text += '\n';
  }
  return text;
}

absl::StatusOr<double> TimeLoad(const std::string& path, Format format) {
  LoadOptions options{.read = {.format = {.format = format, .label = "label"}}};
  for (int slot = 0; format == Format::kMultislot && slot <= kCounts + kIds; ++slot) {
    options.read.format.slots.push_back(
        {slot == 0 ? "label" : absl::StrCat(slot), slot <= kCounts});
  }
  const SteadyClock clock;
  const Seconds start = clock.Now();
  PS_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Load({{{path}}}, options, Cancellation()));
  if (dataset.size() != kRows) return absl::DataLossError("some rows were not loaded");
  return (clock.Now() - start).count();
}

absl::StatusOr<std::vector<double>> RunScript(const std::string& name, const std::string& path,
                                              size_t count) {
  PS_ASSIGN_OR_RETURN(const std::string python, PeersPython());
  return RunForFigures({python, "tools/bench/data/data_figures.py", name, path}, count);
}

}  // namespace

Comparisons BenchLoad(const std::string&, const std::string& folder) {
  PosixFileSystem files;
  const std::string criteo = folder + "/criteo", multislot = folder + "/multislot",
                    tenth = folder + "/tenth";
  for (const auto& [path, format, rows] : {std::tuple{criteo, Format::kCriteo, kRows},
                                           {multislot, Format::kMultislot, kRows},
                                           {tenth, Format::kMultislot, kRows / 10}}) {
    PS_RETURN_IF_ERROR(files.WriteFile(path, Generate(format, rows)));
  }
  Rounds cells, counts, time, memory;
  for (int round = 0; round < kLoadRounds; ++round) {
    PS_ASSIGN_OR_RETURN(const auto peer, RunScript("pyarrow", criteo, 1));
    for (const auto& [rounds, path, format] :
         {std::tuple{&cells, criteo, Format::kCriteo}, {&counts, multislot, Format::kMultislot}}) {
      PS_ASSIGN_OR_RETURN(const double seconds, TimeLoad(path, format));
      rounds->ours.push_back(kRows / 1e6 / seconds);
      rounds->theirs.push_back(kRows / 1e6 / peer[0]);
    }
    for (const auto& [path, side] :
         {std::pair{multislot, &Rounds::ours}, {tenth, &Rounds::theirs}}) {
      PS_ASSIGN_OR_RETURN(const auto cost, RunScript("load", path, 2));
      (time.*side).push_back(cost[0]);
      (memory.*side).push_back(cost[1]);
    }
  }
  PS_ASSIGN_OR_RETURN(const auto cycles, RunScript("cycles", multislot, 2));
  return std::vector{
      cells.Compare("load", "million rows/s of criteo", "pyarrow"),
      counts.Compare("load", "million rows/s of multislot", "pyarrow"),
      time.Compare("load", "s for all rows", "a tenth"),
      memory.Compare("load", "MiB for all rows", "a tenth"),
      Rounds{{cycles[1]}, {cycles[0]}}.Compare("load", "MiB in cycles 11 to 20", "1 to 10")};
}

Comparisons BenchFollow(const std::string&, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto peaks, RunScript("follow", folder, 2));
  return std::vector{
      Rounds{{peaks[1]}, {peaks[0]}}.Compare("follow", "MiB, versions 51 to 100", "1 to 50")};
}

}  // namespace parashard
