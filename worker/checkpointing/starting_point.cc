#include "worker/checkpointing/starting_point.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "model/carry_over.h"
#include "worker/checkpointing/folder_lock.h"
#include "worker/checkpointing/stored_card.h"
#include "worker/checkpointing/table_owner.h"

namespace parashard {
namespace {

std::string LocationOf(const JobConfig& job) {
  return job.checkpoint.dir.empty() ? job.file : job.checkpoint.dir;
}

absl::Status WithResumeAdvice(const absl::Status& status, const std::string& folder) {
  return AdviseIfDamaged(
      status,
      "`parashard checkpoint verify " + folder +
          "` shows which versions are whole. To resume from one, move the later ones away.");
}

absl::Status CheckSameModel(const ModelSpec& stored, const ModelSpec& wanted) {
  const auto settings = [](const ModelSpec& spec) {
    return std::vector<std::string>{
        absl::StrCat("model.type = ", kModelNames[static_cast<size_t>(spec.type)]),
        absl::StrCat("model.loss = ", kLossNames[static_cast<size_t>(spec.loss)]),
        spec.labels.empty() ? "one label"
                            : absl::StrCat("data.label = [", absl::StrJoin(spec.labels, ", "), "]"),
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

}  // namespace

absl::Status AdviseIfDamaged(const absl::Status& status, std::string_view advice) {
  if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
  return {status.code(), absl::StrCat(status.message(), ". ", advice)};
}

absl::Status StartingPoint::Find(TableClient& client, bool resume) {
  const CheckpointSettings& settings = job_.checkpoint;
  std::optional<std::string> own;
  if (!settings.dir.empty()) {
    if (!resume) PS_RETURN_IF_ERROR(CheckHoldsNoModel(runtime_.files, settings.dir));
    PS_ASSIGN_OR_RETURN(own, At("checkpoint.dir", FindLatestVersion(runtime_.files, settings.dir)));
  }
  if (own) {
    PS_RETURN_IF_ERROR(
        At("cannot resume", WithResumeAdvice(OpenCheckpoint(*own, /*is_own=*/true), settings.dir)));
  } else if (!settings.init_from.empty()) {
    PS_RETURN_IF_ERROR(
        At("checkpoint.init_from", OpenCheckpoint(settings.init_from, /*is_own=*/false)));
  }
  PS_RETURN_IF_ERROR(CheckMayReplace(client, resume));
  job_id_ = own && stored_job_id_ != 0 ? stored_job_id_ : UniqueId();
  if (resume && !own) {
    runtime_.log(absl::StrCat("there is no checkpoint to resume from, so the job starts ",
                              job_.online ? "at its first partition" : "from its beginning"));
  }
  return absl::OkStatus();
}

absl::Status StartingPoint::MoveToNewestVersion() {
  const std::string& folder = job_.checkpoint.dir;
  PS_ASSIGN_OR_RETURN(const auto newest, FindLatestVersion(runtime_.files, folder));
  return newest ? WithResumeAdvice(OpenCheckpoint(*newest, /*is_own=*/true), folder)
                : absl::OkStatus();
}

void StartingPoint::TakeOver(proto::TrainingProgressT position, ModelCard card) {
  job_id_ = position.job_id;
  progress_ = std::move(position);
  card_ = std::move(card);
}

absl::Status StartingPoint::OpenCheckpoint(const std::string& folder, bool is_own) {
  PS_ASSIGN_OR_RETURN(checkpoint_, CheckpointReader::Open(runtime_.files, folder));
  const std::string& version = checkpoint_->folder();
  PS_ASSIGN_OR_RETURN(card_, ReadCard(*checkpoint_));
  if (card_) PS_RETURN_IF_ERROR(At(version, CheckSameModel(card_->spec, job_.model)));
  PS_RETURN_IF_ERROR(
      checkpoint_->FindTable(ModelLayout::kTableNames[ModelLayout::kSparse]).status());
  if (const auto progress = ReadProgress(*checkpoint_);
      card_ && !absl::IsNotFound(progress.status())) {
    PS_RETURN_IF_ERROR(progress.status());
    stored_job_id_ = progress->job_id;
    if (is_own) progress_ = *progress;
  }
  if (!is_own || progress_) return absl::OkStatus();
  return Refused(version,
                 " was not saved by a job. To start from it, name it in checkpoint.init_from.");
}

absl::Status StartingPoint::CheckMayReplace(TableClient& client, bool resume) const {
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.Describe());
  if (tables.empty()) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const TableOwner owner, TableOwner::Of(client));
  // The job that saved the checkpoint may have left its tables there.
  if (stored_job_id_ != 0 && owner.job_id == stored_job_id_) return absl::OkStatus();
  const bool is_own = owner.location == LocationOf(job_);
  const bool may_resume = is_own && (progress_ || !owner.has_saved);
  if (resume && may_resume) return absl::OkStatus();
  return Refused(
      resume && !progress_
          ? "there is no checkpoint to resume from in " + LocationOf(job_) + ", and "
          : "",
      "the servers already hold a model (",
      owner.location.empty() ? "" : "of " + owner.location + "; ", "the table ",
      Quoted(tables.back().spec.name), " has ", Counted(tables.back().rows, "row"), "). ",
      may_resume ? "To train it again from its beginning, add --resume. " : "",
      is_own && !may_resume ? "Its checkpoints are gone from there; to go on, put them back. " : "",
      "To drop it, ",
      job_.storage.dir.empty() ? "start the servers again, with empty folders if they have any."
                               : "remove the servers' folders in " + job_.storage.dir + ".",
      client.servers().is_cluster() ? " On etcd, also give the cluster a new name." : "");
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

absl::Status StartingPoint::CarryWeights(TableClient& client, const ModelCard& card,
                                         BatchRows& initial) const {
  const std::vector<TableSpec> tables = card_->Tables({}, {}, 0);
  BatchRows old(tables.size());
  for (size_t i = ModelLayout::kDense; i < tables.size(); ++i) {
    old[i].resize(tables[i].dense_rows() * tables[i].dim);
    PS_RETURN_IF_ERROR(
        client.Pull(TableKeys(tables[i], tables[i].DenseKeys()), OnMissing::kZeros, old[i]));
  }
  if (const auto restarted = CarryOver(*card_, old, card, initial); !restarted.empty())
    runtime_.log("these tensors are new or have another shape, and start anew: " +
                 Listed(restarted));
  return absl::OkStatus();
}

absl::Status StartingPoint::SetUpTables(TableClient& client, const ModelCard& card,
                                        std::vector<TableSpec> tables, BatchRows initial,
                                        const CheckpointReader* later) const {
  const CheckpointReader* source = later == nullptr && checkpoint_ ? &*checkpoint_ : later;
  const auto stored_as = [&](const TableSpec& table) -> const TableSpec* {
    const auto index = source != nullptr ? source->FindTable(table.name) : absl::NotFoundError("");
    return index.ok() ? &source->tables()[*index] : nullptr;
  };
  for (TableSpec& table : tables) {
    const TableSpec* stored = stored_as(table);
    if (stored == nullptr) continue;
    // Whatever the seed is now, new rows start as the old ones did.
    table.initializer = stored->initializer;
    PS_RETURN_IF_ERROR(At("the job does not fit " + source->folder(), stored->CheckTune(table)));
  }
  if (source != nullptr) runtime_.log("loading " + source->folder());
  const TableOwner owner{job_id_, /*has_saved=*/progress_.has_value(), LocationOf(job_)};
  const absl::Status replaced = ReplaceTables(client, source, owner.ToString());
  PS_RETURN_IF_ERROR(progress_ && later == nullptr ? WithResumeAdvice(replaced, job_.checkpoint.dir)
                                                   : replaced);
  for (const TableSpec& table : tables) {
    PS_RETURN_IF_ERROR(stored_as(table) != nullptr ? client.TuneTable(table)
                                                   : client.CreateTable(table));
  }
  if (card_ && card_->revision != card.revision &&
      stored_as(tables[ModelLayout::kDense]) == nullptr)
    PS_RETURN_IF_ERROR(CarryWeights(client, card, initial));
  for (size_t i = ModelLayout::kDense; i < tables.size(); ++i) {
    initial[i].resize(tables[i].dense_rows() * tables[i].dim);
    PS_RETURN_IF_ERROR(
        client.Insert(tables[i], tables[i].DenseKeys(), initial[i], OnConflict::kKeep));
  }
  return absl::OkStatus();
}

}  // namespace parashard
