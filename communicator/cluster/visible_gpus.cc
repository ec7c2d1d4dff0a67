#include "communicator/cluster/visible_gpus.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kVisible[] = "CUDA_VISIBLE_DEVICES";

std::optional<int> WholeNumber(std::string_view text) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= 0) return number;
  return std::nullopt;
}

absl::StatusOr<std::vector<int>> ParseList(std::string_view source, std::string_view list) {
  std::vector<int> gpus;
  list = absl::StripAsciiWhitespace(list);
  if (list.empty()) return gpus;
  for (const std::string_view entry : absl::StrSplit(absl::StripSuffix(list, ","), ',')) {
    const std::optional<int> gpu = WholeNumber(entry);
    if (!gpu) return Invalid(source, " must be numbers, as in 0,1, not ", Quoted(list));
    gpus.push_back(*gpu);
  }
  return gpus;
}

// A cgroup refuses `access` as it does `open`, which would also wake an idle GPU.
size_t CountOpenableGpus(const std::filesystem::path& devices) {
  size_t count = 0;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(devices, error)) {
    const std::string name = file.path().filename();
    std::string_view number = name;
    if (absl::ConsumePrefix(&number, "nvidia") && WholeNumber(number) &&
        access(file.path().c_str(), R_OK | W_OK) == 0) {
      ++count;
    }
  }
  return count;
}

}  // namespace

VisibleGpus::VisibleGpus(Variables variables) : variables_(std::move(variables)) {
  const std::string list = variables_(kVisible);
  for (std::string_view entry : absl::StrSplit(list, ',')) {
    entry = absl::StripAsciiWhitespace(entry);
    // CUDA stops at the first entry that is no GPU, such as -1.
    if (!WholeNumber(entry) && !entry.starts_with("GPU-") && !entry.starts_with("MIG-")) break;
    entries_.emplace_back(entry);
  }
}

absl::StatusOr<std::vector<int>> VisibleGpus::Named(std::string_view source,
                                                    std::string_view list) const {
  PS_ASSIGN_OR_RETURN(const std::vector<int> gpus, ParseList(source, list));
  for (const Ordinals& ordinals : {AsNumbers(gpus), AsOrdinals(gpus), OfBoundTask()}) {
    if (ordinals) return *ordinals;
  }
  return Invalid(source, " is ", list, ", but ", kVisible, " is ", variables_(kVisible),
                 ". Give entries of that list, or places in it from 0 to ", count() - 1, ".");
}

absl::StatusOr<std::vector<int>> VisibleGpus::Selected() const {
  constexpr char kSelected[] = "FLAGS_selected_gpus";
  PS_ASSIGN_OR_RETURN(std::vector<int> gpus, ParseList(kSelected, variables_(kSelected)));
  for (const Ordinals& ordinals : {AsOrdinals(gpus), AsNumbers(gpus), OfBoundTask()}) {
    if (ordinals) return *ordinals;
  }
  return gpus;
}

std::optional<std::string> VisibleGpus::ConfinedTask(const std::filesystem::path& devices) const {
  const size_t of_step = GpusOfStep();
  if (of_step < 2) return std::nullopt;
  const size_t openable = CountOpenableGpus(devices);
  if (openable == 0 || openable >= of_step) return std::nullopt;
  return absl::StrCat("slurm-", variables_("SLURM_JOB_ID"), ".", variables_("SLURM_STEP_ID"), ".",
                      variables_("SLURM_PROCID"));
}

VisibleGpus::Ordinals VisibleGpus::AsNumbers(const std::vector<int>& gpus) const {
  std::vector<int> ordinals;
  for (const int gpu : gpus) {
    const auto entry = std::ranges::find(entries_, absl::StrCat(gpu));
    if (entry == entries_.end()) return std::nullopt;
    ordinals.push_back(static_cast<int>(entry - entries_.begin()));
  }
  return ordinals;
}

VisibleGpus::Ordinals VisibleGpus::AsOrdinals(const std::vector<int>& gpus) const {
  const auto is_place = [&](int gpu) { return gpu < std::ssize(entries_); };
  return entries_.empty() || std::ranges::all_of(gpus, is_place) ? Ordinals(gpus) : std::nullopt;
}

VisibleGpus::Ordinals VisibleGpus::OfBoundTask() const {
  if (count() >= GpusOfStep()) return std::nullopt;
  std::vector<int> all(count());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

size_t VisibleGpus::GpusOfStep() const {
  const int tasks = WholeNumber(variables_("SLURM_STEP_NUM_TASKS")).value_or(0);
  if (tasks < 2 || variables_("PARASHARD_ENGINE") == "none") return 0;
  return WholeNumber(variables_("SLURM_GPUS_ON_NODE")).value_or(0);
}

}  // namespace parashard
