#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/cluster/role.h"
#include "tools/cli/commands/commands.h"

namespace parashard {
namespace {

// A user, an item or a site.
struct Entity {
  double appeal;
  std::array<double, 3> tastes;
};

std::vector<Entity> MakeEntities(size_t count, Random& random) {
  std::vector<Entity> entities(count);
  for (Entity& entity : entities) {
    entity.appeal = 0.4 * random.Normal();
    for (double& taste : entity.tastes) taste = random.Normal();
  }
  return entities;
}

// A few are very popular, and most are rare.
size_t PickSkewed(const std::vector<Entity>& entities, Random& random) {
  return static_cast<size_t>(std::pow(random.Uniform(), 3) * entities.size());
}

// A made-up click log in csv, with the columns click, user, item, site, hour, price and history.
// Whether a user clicks depends mostly on how well the item suits them, which only a model of
// feature pairs can learn. Logs of different seeds come from the same users and items.
std::string GenerateClickLog(size_t rows, uint64_t seed) {
  Random world(0);
  const std::vector<Entity> users = MakeEntities(3000, world);
  const std::vector<Entity> items = MakeEntities(1000, world);
  const std::vector<Entity> sites = MakeEntities(30, world);

  Random random(Mix(seed));
  std::string log = "click,user,item,site,hour,price,history\n";
  for (size_t row = 0; row < rows; ++row) {
    const size_t user = PickSkewed(users, random);
    const size_t item = PickSkewed(items, random);
    const size_t site = PickSkewed(sites, random);
    const uint64_t hour = random.Below(24);
    const double log_price = random.Normal();
    const auto& tastes = users[user].tastes;
    const double fit =
        std::inner_product(tastes.begin(), tastes.end(), items[item].tastes.begin(), 0.0);
    const double logit = -1.5 + fit + users[user].appeal + items[item].appeal + sites[site].appeal +
                         (hour >= 18 ? 0.4 : 0) - 0.4 * log_price;
    const bool click = random.Uniform() < 1 / (1 + std::exp(-logit));
    absl::StrAppendFormat(&log, "%d,u%d,i%d,s%d,%d,%.2f,", click, user, item, site, hour,
                          20 * std::exp(log_price));
    for (uint64_t left = random.Below(4); left > 0; --left) {
      absl::StrAppendFormat(&log, "s%d%s", PickSkewed(sites, random), left > 1 ? "|" : "");
    }
    log += '\n';
  }
  return log;
}

constexpr size_t kTrainFiles = 4;
constexpr size_t kRowsPerFile = 125'000;
constexpr size_t kTestRows = 50'000;

constexpr std::string_view kJob = R"([data]
train = ["logs/part-*.csv"]
test = ["held-out.csv"]
label = "click"
dense = ["price"]    # every other column is categorical
column.history = {separator = "|", pooling = "mean"}

[model]
type = "deepfm"      # or lr, fm, wide_deep

[train]
mode = "async"       # or sync
epochs = 3

[checkpoint]
dir = "model"
)";

// Returns the new folder.
absl::StatusOr<std::string> WriteDemoFolder(const Cancellation& cancellation) {
  PosixFileSystem files;
  std::string folder = "parashard-demo";
  for (int number = 2;; ++number) {
    PS_ASSIGN_OR_RETURN(const bool is_new, files.CreateFolder(folder));
    if (is_new) break;
    folder = absl::StrCat("parashard-demo-", number);
  }
  PS_RETURN_IF_ERROR(files.CreateFolder(folder + "/logs").status());
  for (size_t part = 0; part < kTrainFiles; ++part) {
    PS_RETURN_IF_ERROR(cancellation.status());
    PS_RETURN_IF_ERROR(files.WriteFile(absl::StrCat(folder, "/logs/part-", part, ".csv"),
                                       GenerateClickLog(kRowsPerFile, part)));
  }
  PS_RETURN_IF_ERROR(
      files.WriteFile(folder + "/held-out.csv", GenerateClickLog(kTestRows, kTrainFiles)));
  PS_RETURN_IF_ERROR(files.WriteFile(folder + "/job.toml", kJob));
  return folder;
}

}  // namespace

Exit Demo(Process& process) {
  for (const char* variable : {"TRAINING_ROLE", kCoordinatorVariable}) {
    if (ProcessVariable(variable).empty()) continue;
    return process.Fail(Invalid("the demo starts a cluster of its own. Unset ", variable, "."),
                        Exit::kUsageError);
  }
  const absl::StatusOr<std::string> folder = WriteDemoFolder(process.cancellation());
  if (!folder.ok()) return process.Fail(folder.status());
  process.console().Log(absl::StrCat("generated ", Counted(kTrainFiles * kRowsPerFile, "row"),
                                     " of click logs in ", *folder));

  const std::string job = *folder + "/job.toml";
  const Exit trained =
      Train(process, {.job = job, .server_count = 2, .trainer_count = 2, .ignores_engine = true});
  if (trained != Exit::kSuccess) return trained;
  return process.Finish(Process::Print(absl::StrCat(
      "\nThe job file is ", job, ":\n\n", kJob,
      "\nNext (if you ran `./dev demo`, write `./dev run` for `parashard`):\n",
      "  parashard predict ", job, " ", *folder, "/held-out.csv\n", "  parashard train ", job,
      " --set model.type=lr --set checkpoint.dir=model-lr\n")));
}

}  // namespace parashard
