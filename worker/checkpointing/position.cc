#include "worker/checkpointing/position.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

#include "checkpoint/versions.h"
#include "common/flat.h"
#include "common/text.h"
#include "table/lifecycle/shrink_rule.h"

namespace parashard {
namespace {

constexpr uint32_t kFormat1DefaultBatchSize = 256;

constexpr char kAdvice[] =
    ". Undo that, or start a new job from the model, with checkpoint.init_from and a new "
    "checkpoint.dir.";

// The first way in which the files of `now` are not those of `before`, or "".
std::string DescribeChange(const proto::TrainingProgressT& before,
                           const proto::TrainingProgressT& now) {
  std::map<std::string, uint64_t> sizes;
  for (size_t i = 0; i < std::min(before.files.size(), before.file_sizes.size()); ++i) {
    sizes[before.files[i]] = before.file_sizes[i];
  }
  for (size_t i = 0; i < now.files.size(); ++i) {
    const auto known = sizes.extract(now.files[i]);
    if (known.empty()) return now.files[i] + " is new";
    if (known.mapped() != now.file_sizes[i]) return now.files[i] + " has another size";
  }
  if (!sizes.empty()) return sizes.begin()->first + " is gone";
  if (before.files != now.files) return "the files come in another order";
  const bool is_known = before.data_digest != 0 && now.data_digest != 0;
  return !is_known || before.data_digest == now.data_digest ? "" : "the files give other samples";
}

absl::Status CheckSameSteps(const proto::TrainingProgressT& before,
                            const proto::TrainingProgressT& now) {
  if (before.batch_size != now.batch_size) {
    const auto describe = [](uint32_t size) { return size > 0 ? absl::StrCat(size) : "not set"; };
    return Refused("train.batch_size was ", describe(before.batch_size), " and is now ",
                   describe(now.batch_size));
  }
  for (const auto& [name, was, is] :
       {std::tuple<const char*, uint64_t, uint64_t>{"the number of trainers", before.trainer_count,
                                                    now.trainer_count},
        {"train.seed", before.seed, now.seed},
        {"data.window", before.window_bytes, now.window_bytes}}) {
    if (was != is) return Refused(name, " was ", was, " and is now ", is);
  }
  return before.shuffle == now.shuffle && before.global_shuffle == now.global_shuffle
             ? absl::OkStatus()
             : Refused("train.shuffle has changed");
}

}  // namespace

absl::StatusOr<proto::TrainingProgressT> ReadProgress(const CheckpointReader& checkpoint) {
  PS_ASSIGN_OR_RETURN(const Buffer encoded, checkpoint.Attachment(kProgressAttachment));
  return Unpack<proto::TrainingProgressT>(encoded, checkpoint.folder() + ": its progress");
}

std::optional<proto::TrainingProgressT> ProgressIn(const proto::ManifestT& version) {
  for (const auto& attachment : version.attachments) {
    if (attachment->name != kProgressAttachment) continue;
    auto at = Unpack<proto::TrainingProgressT>(Buffer::CopyOf<uint8_t>(attachment->data), "");
    if (at.ok()) return *std::move(at);
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<BestVersion>> FindBestVersion(FileSystem& files,
                                                           const std::string& folder,
                                                           uint32_t epoch) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
  std::optional<BestVersion> best;
  for (const std::string& version : std::views::reverse(versions)) {
    const absl::StatusOr<proto::ManifestT> manifest = ReadManifest(files, version);
    if (IsAccessError(manifest.status())) return manifest.status();
    const auto at = manifest.ok() ? ProgressIn(*manifest) : std::nullopt;
    if (!at || !HoldsBest(*at)) continue;
    const uint32_t own = at->best_epoch.value_or(0);
    if (own <= epoch && (!best || own > best->epoch)) best = {version, manifest->version, own};
    if (own == epoch) break;
  }
  return best;
}

absl::StatusOr<proto::TrainingProgressT> PositionInEpochs(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored,
    const JobFiles& files, const DataFacts& data, uint32_t trainer_count) {
  proto::TrainingProgressT now = stored.value_or(proto::TrainingProgressT());
  now.job_id = job_id;
  now.trainer_count = trainer_count;
  const bool is_in_epoch = IsWithinEpoch(now);
  now.spreads_samples |= !is_in_epoch;
  now.batch_size = job.batch_size.value_or(now.spreads_samples ? 0 : kFormat1DefaultBatchSize);
  now.seed = job.seed;
  now.shuffle = job.shuffle != Shuffle::kNone;
  now.global_shuffle = job.shuffle == Shuffle::kGlobal;
  now.window_bytes = data.window_bytes;
  now.data_digest = data.digest;
  now.files.clear();
  now.file_sizes.clear();
  for (const DataFile& file : files.train) {
    now.files.push_back(file.name);
    now.file_sizes.push_back(file.size);
  }
  // A share that the job has chosen by itself stays.
  now.validation_share =
      job.validation_share.value_or(job.validation.empty() ? now.validation_share : 0);
  if (!stored) return now;
  if (now.day != 0)
    return Refused("cannot resume: the job had an [online] section, and now has none", kAdvice);
  if (stored->validation_share != now.validation_share) {
    return Refused("cannot resume: the share in data.validation was ", stored->validation_share,
                   " and is now ", now.validation_share,
                   " (a job on large data chooses one by itself)", kAdvice);
  }
  if (const std::string change = DescribeChange(*stored, now); !change.empty()) {
    return Refused("cannot resume: the training data has changed since the checkpoint: ", change,
                   kAdvice);
  }
  if (is_in_epoch && stored->window_bytes == 0 && now.window_bytes > job.window_bytes) {
    return Refused("cannot resume in the middle of epoch ", now.epochs + 1,
                   ": the data fitted in the trainers' memory before, and now does not", kAdvice);
  }
  if (const absl::Status same = CheckSameSteps(*stored, now); is_in_epoch && !same.ok()) {
    return Refused("cannot resume in the middle of epoch ", now.epochs + 1, ": ", same.message(),
                   kAdvice);
  }
  if (now.epochs + (is_in_epoch ? 1 : 0) > job.epochs.value_or(now.fits_epochs ? UINT32_MAX : 1)) {
    return Refused("cannot resume: the checkpoint is already past train.epochs = ",
                   job.epochs.value_or(1), ", after ", DescribeEpochs(now));
  }
  return now;
}

absl::StatusOr<proto::TrainingProgressT> PositionInDays(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored) {
  const OnlineSettings& online = *job.online;
  proto::TrainingProgressT now = stored.value_or(proto::TrainingProgressT());
  if (!stored) now.day = online.first_day;
  if (now.day == 0)
    return Refused("cannot resume: the job had no [online] section, and now has one", kAdvice);
  if (now.partitions > 0 && now.partitions_per_day != online.partition_names.size()) {
    return Refused("cannot resume in the middle of ", FormatDay(now.day), ": online.passes was ",
                   now.partitions_per_day, " and is now ", online.partition_names.size(), kAdvice);
  }
  now.job_id = job_id;
  now.partitions_per_day = online.partition_names.size();
  return now;
}

void AdvanceEpoch(const JobConfig& job, proto::TrainingProgressT& at) {
  ++at.epochs;
  at.is_best = false;
  at.windows = at.order_digest = at.digested_windows = 0;
  at.spreads_samples = true;
  at.batch_size = job.batch_size.value_or(0);
}

std::optional<uint32_t> Format1BatchSize(const proto::TrainingProgressT& at) {
  return at.spreads_samples ? std::nullopt : std::optional(at.batch_size);
}

std::string DescribeEpochs(const proto::TrainingProgressT& at) {
  return absl::StrCat(Counted(at.epochs, "epoch"),
                      at.windows > 0 ? ", " + Counted(at.windows, "window") : "",
                      at.steps > 0 ? " and " + Counted(at.steps, "step") : "");
}

}  // namespace parashard
