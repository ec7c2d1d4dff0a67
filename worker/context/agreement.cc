#include "worker/context/agreement.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

std::string DescribeFiles(std::string_view key, const std::vector<DataFile>& files) {
  uint64_t bytes = 0;
  uint64_t digest = 0;
  for (const DataFile& file : files) {
    bytes += file.size;
    digest = HashBytes(file.name, digest + file.size);
  }
  return absl::StrCat(Counted(files.size(), "file"), " in ", key, " (", Counted(bytes, "byte"),
                      ", list ", absl::Hex(digest), ")");
}

// The first of `these` that `those` lacks.
std::string FirstOnlyIn(const std::set<std::string>& these, const std::set<std::string>& those) {
  const auto found =
      std::ranges::find_if(these, [&](const std::string& fact) { return !those.contains(fact); });
  return found == these.end() ? "the default" : *found;
}

constexpr char kBetween = '\x1e';

std::string FactsOf(const JobConfig& job, const JobFiles& files) {
  std::string facts = DescribeFiles("data.train", files.train) + kBetween +
                      DescribeFiles("data.validation", files.validation) + kBetween +
                      DescribeFiles("data.test", files.test);
  for (const auto& [key, value] : job.shared_values)
    absl::StrAppend(&facts, std::string(1, kBetween), key, " = ", value);
  return facts;
}

}  // namespace

uint64_t HashSettings(const JobConfig& job, const JobFiles& files) {
  return HashBytes(FactsOf(job, files));
}

absl::StatusOr<uint64_t> AgreeOnJob(Membership& membership, const JobConfig& job,
                                    const JobFiles& files) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                      membership.Gather("start", FactsOf(job, files)));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    const std::set<std::string> first = absl::StrSplit(all[0], kBetween);
    const std::set<std::string> other = absl::StrSplit(all[rank], kBetween);
    return Refused(
        "trainer 0 has ", FirstOnlyIn(first, other), ", but trainer ", rank, " has ",
        FirstOnlyIn(other, first),
        ". All trainers need the same job and must see the same files; each takes its share.");
  }
  PS_ASSIGN_OR_RETURN(const auto ids, membership.Gather("name the run", absl::StrCat(UniqueId())));
  return HashBytes(ids[0]);
}

}  // namespace parashard
