#include "worker/starting_point.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "worker/folder_claim.h"
#include "worker/owner.h"

namespace parashard {
namespace {

constexpr char kAdvice[] =
    ". Undo that, or start a new job from the model, with checkpoint.init_from and a new "
    "checkpoint.dir.";

std::string PlaceOf(const Job& job) {
  return job.checkpoint.dir.empty() ? job.file : job.checkpoint.dir;
}

// Says how to go on if `status` tells of a damaged version.
absl::Status WithWayBack(const absl::Status& status, const std::string& folder) {
  if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
  return {status.code(),
          absl::StrCat(
              status.message(), ". `parashard checkpoint verify ", folder,
              "` shows which versions are whole. To resume from one, move the later ones away.")};
}

absl::Status CheckSameModel(const ModelSpec& stored, const ModelSpec& wanted) {
  const auto settings = [](const ModelSpec& spec) {
    return std::vector<std::string>{
        absl::StrCat("model.type = ", kModelNames[static_cast<size_t>(spec.type)]),
        absl::StrCat("model.loss = ", kLossNames[static_cast<size_t>(spec.loss)]),
        absl::StrCat("model.dim = ", spec.type == ModelType::kLr ? 0 : spec.dim),
        absl::StrCat("model.hidden = [", spec.has_network() ? absl::StrJoin(spec.hidden, ", ") : "",
                     "]")};
  };
  const std::vector<std::string> has = settings(stored);
  const std::vector<std::string> asked = settings(wanted);
  const auto [own, other] = std::ranges::mismatch(has, asked);
  if (own == has.end()) return absl::OkStatus();
  return Refused("its model has ", *own, ", but this job has ", *other);
}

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
  for (const auto& [name, was, is] :
       {std::tuple<const char*, uint64_t, uint64_t>{"the number of trainers", before.trainer_count,
                                                    now.trainer_count},
        {"train.batch_size", before.batch_size, now.batch_size},
        {"train.seed", before.seed, now.seed},
        {"data.window", before.window_bytes, now.window_bytes}}) {
    if (was != is) return Refused(name, " was ", was, " and is now ", is);
  }
  return before.shuffle == now.shuffle && before.global_shuffle == now.global_shuffle
             ? absl::OkStatus()
             : Refused("train.shuffle has changed");
}

}  // namespace

absl::Status StartingPoint::Find(TableClient& client, bool resume) {
  const CheckpointSettings& settings = job_.checkpoint;
  std::optional<std::string> own;
  if (!settings.dir.empty()) {
    if (!resume) PS_RETURN_IF_ERROR(CheckHoldsNoModel(runtime_.files, settings.dir));
    PS_ASSIGN_OR_RETURN(own, At("checkpoint.dir", FindLatestVersion(runtime_.files, settings.dir)));
  }
  if (own) {
    PS_RETURN_IF_ERROR(
        At("cannot resume", WithWayBack(OpenCheckpoint(*own, /*is_own=*/true), settings.dir)));
  } else if (!settings.init_from.empty()) {
    PS_RETURN_IF_ERROR(
        At("checkpoint.init_from", OpenCheckpoint(settings.init_from, /*is_own=*/false)));
  }
  PS_RETURN_IF_ERROR(CheckMayReplace(client, resume));
  job_id_ = own && stored_job_id_ != 0 ? stored_job_id_ : UniqueId();
  if (resume && !own)
    runtime_.log("there is no checkpoint to resume from, so the job starts from its beginning");
  return absl::OkStatus();
}

absl::Status StartingPoint::OpenCheckpoint(const std::string& folder, bool is_own) {
  PS_ASSIGN_OR_RETURN(checkpoint_, CheckpointReader::Open(runtime_.files, folder));
  const std::string& version = checkpoint_->folder();
  if (const auto encoded = checkpoint_->Attachment(ModelCard::kAttachment); encoded.ok()) {
    PS_ASSIGN_OR_RETURN(card_, At(version, ModelCard::Decode(*encoded)));
    PS_RETURN_IF_ERROR(At(version, CheckSameModel(card_->spec, job_.model)));
  }
  PS_RETURN_IF_ERROR(
      checkpoint_->FindTable(ModelLayout::kTableNames[ModelLayout::kSparse]).status());
  if (const auto encoded = checkpoint_->Attachment(kProgressAttachment); encoded.ok() && card_) {
    PS_ASSIGN_OR_RETURN(auto progress,
                        Unpack<proto::TrainingProgressT>(*encoded, version + ": its progress"));
    stored_job_id_ = progress.job_id;
    if (is_own) progress_ = std::move(progress);
  }
  if (!is_own || progress_) return absl::OkStatus();
  return Refused(version,
                 " was not saved by a job. To start from it, name it in checkpoint.init_from.");
}

absl::Status StartingPoint::CheckMayReplace(TableClient& client, bool resume) const {
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.Describe());
  if (tables.empty()) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const Owner owner, Owner::Of(client));
  // The job that saved the checkpoint may have left its tables there.
  if (stored_job_id_ != 0 && owner.job_id == stored_job_id_) return absl::OkStatus();
  const bool is_own = owner.place == PlaceOf(job_);
  const bool may_resume = is_own && (progress_ || !owner.has_saved);
  if (resume && may_resume) return absl::OkStatus();
  return Refused(
      resume && !progress_ ? "there is no checkpoint to resume from in " + PlaceOf(job_) + ", and "
                           : "",
      "the servers already hold a model (", owner.place.empty() ? "" : "of " + owner.place + "; ",
      "the table ", Quoted(tables.back().spec.name), " has ", Counted(tables.back().rows, "row"),
      "). ", may_resume ? "To train it again from its beginning, add --resume. " : "",
      is_own && !may_resume ? "Its checkpoints are gone from there; to go on, put them back. " : "",
      "To drop it, ",
      job_.storage.dir.empty() ? "start the servers again, with empty folders if they have any."
                               : "remove the servers' folders in " + job_.storage.dir + ".");
}

absl::Status StartingPoint::Share(Membership& membership) {
  PS_ASSIGN_OR_RETURN(const auto cards, membership.Gather("find the model to start from",
                                                          card_ ? card_->Encode().view() : ""));
  PS_ASSIGN_OR_RETURN(
      const auto progresses,
      membership.Gather("find the step to start from", progress_ ? Pack(*progress_).view() : ""));
  if (!cards[0].empty()) {
    PS_ASSIGN_OR_RETURN(card_, ModelCard::Decode(Buffer::CopyOf(cards[0])));
  }
  if (!progresses[0].empty()) {
    PS_ASSIGN_OR_RETURN(
        progress_, Unpack<proto::TrainingProgressT>(Buffer::CopyOf(progresses[0]), "the progress"));
  }
  return absl::OkStatus();
}

absl::StatusOr<proto::TrainingProgressT> StartingPoint::Position(const JobFiles& files,
                                                                 uint64_t data_digest,
                                                                 uint32_t trainer_count) const {
  proto::TrainingProgressT now = progress_.value_or(proto::TrainingProgressT());
  now.job_id = job_id_;
  now.trainer_count = trainer_count;
  now.batch_size = job_.batch_size;
  now.seed = job_.seed;
  now.shuffle = job_.shuffle != Shuffle::kNone;
  now.global_shuffle = job_.shuffle == Shuffle::kGlobal;
  now.window_bytes = job_.window_bytes;
  now.data_digest = data_digest;
  now.files.clear();
  now.file_sizes.clear();
  for (const DataFile& file : files.train) {
    now.files.push_back(file.name);
    now.file_sizes.push_back(file.size);
  }
  if (!progress_) return now;
  if (now.day != 0)
    return Refused("cannot resume: the job had an [online] section, and now has none", kAdvice);
  const bool is_in_epoch = now.steps + now.windows > 0;
  if (const std::string change = DescribeChange(*progress_, now); !change.empty()) {
    return Refused("cannot resume: the training data has changed since the checkpoint: ", change,
                   kAdvice);
  }
  if (const absl::Status same = CheckSameSteps(*progress_, now); is_in_epoch && !same.ok()) {
    return Refused("cannot resume in the middle of epoch ", now.epochs + 1, ": ", same.message(),
                   kAdvice);
  }
  if (now.epochs + (is_in_epoch ? 1 : 0) > job_.epochs) {
    return Refused("cannot resume: the checkpoint is already past train.epochs = ", job_.epochs);
  }
  return now;
}

absl::StatusOr<proto::TrainingProgressT> StartingPoint::OnlinePosition() const {
  const OnlineSettings& online = *job_.online;
  proto::TrainingProgressT now = progress_.value_or(proto::TrainingProgressT());
  if (!progress_) now.day = online.first_day;
  if (now.day == 0)
    return Refused("cannot resume: the job had no [online] section, and now has one", kAdvice);
  if (now.passes > 0 && now.pass_count != online.passes.size()) {
    return Refused("cannot resume in the middle of ", FormatDay(now.day), ": online.passes was ",
                   now.pass_count, " and is now ", online.passes.size(), kAdvice);
  }
  now.job_id = job_id_;
  now.pass_count = online.passes.size();
  return now;
}

absl::Status StartingPoint::SetUpTables(TableClient& client, const ModelLayout& layout,
                                        std::vector<TableSpec> tables) const {
  const auto stored_as = [&](const TableSpec& table) -> const TableSpec* {
    const auto index = checkpoint_ ? checkpoint_->FindTable(table.name) : absl::NotFoundError("");
    return index.ok() ? &checkpoint_->tables()[*index] : nullptr;
  };
  for (TableSpec& table : tables) {
    const TableSpec* stored = stored_as(table);
    if (stored == nullptr) continue;
    // Whatever the seed is now, new rows start as the old ones did.
    table.initializer = stored->initializer;
    PS_RETURN_IF_ERROR(
        At("the job does not fit " + checkpoint_->folder(), stored->CheckTune(table)));
  }
  if (checkpoint_) runtime_.log("loading " + checkpoint_->folder());
  const Owner owner{job_id_, /*has_saved=*/progress_.has_value(), PlaceOf(job_)};
  const absl::Status replaced =
      ReplaceTables(client, checkpoint_ ? &*checkpoint_ : nullptr, owner.ToString());
  PS_RETURN_IF_ERROR(progress_ ? WithWayBack(replaced, job_.checkpoint.dir) : replaced);
  for (const TableSpec& table : tables) {
    PS_RETURN_IF_ERROR(stored_as(table) != nullptr ? client.TuneTable(table)
                                                   : client.CreateTable(table));
  }
  return client.Insert(tables[ModelLayout::kDense], layout.DenseKeys(),
                       layout.InitialDense(job_.seed), Existing::kKeep);
}

}  // namespace parashard
