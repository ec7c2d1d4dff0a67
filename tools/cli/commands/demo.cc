#include "common/text.h"
#include "tools/cli/commands/click_logs.h"
#include "tools/cli/commands/commands.h"

namespace parashard {
namespace {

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
  if (!ProcessVariable("TRAINING_ROLE").empty()) {
    return process.Fail(Invalid("the demo starts a cluster of its own. Unset TRAINING_ROLE."),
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
