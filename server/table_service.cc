#include "server/table_service.h"

#include <utility>

#include "common/flat.h"
#include "common/random.h"
#include "server/allowed_folders.h"

namespace parashard {

TableService::TableService(const Runtime& runtime, const Presence& presence,
                           TableServiceOptions options)
    : runtime_(runtime),
      presence_(presence),
      options_(std::move(options)),
      sessions_(options_.max_sessions),
      groups_([this](std::vector<Contribution> step) { SubmitStep(std::move(step)); }),
      lanes_(options_.lanes),
      thread_([this] { Run(); }) {}

TableService::~TableService() { inbox_.Close(); }

void TableService::Tick() {
  if (presence_.now() < next_sweep_) return;
  next_sweep_ = presence_.now() + runtime_.timeouts.heartbeat();
  inbox_.Push(std::nullopt);
}

void TableService::Run() {
  while (std::optional<std::optional<Request>> item = inbox_.Pop()) {
    std::optional<Request>& request = *item;
    if (!request) {
      groups_.FailWhereGone([&](uint64_t client) { return !presence_.IsAlive(client); },
                            SilenceComplaint(runtime_.timeouts));
    } else if (const absl::Status status = Dispatch(*request); !status.ok()) {
      request->responder.Reply(status);
    }
  }
}

absl::Status TableService::Dispatch(Request& request) {
  PS_ASSIGN_OR_RETURN(auto header,
                      Unpack<proto::TableRequestT>(request.message.header, "a table request"));
  const proto::TableOperationUnion& operation = header.operation;
  const Responder& responder = request.responder;
  if (const auto* open = operation.AsOpenSession()) return OpenSession(request, *open);
  PS_ASSIGN_OR_RETURN(ChangeWindow * changes, sessions_.Find(request.client, header.session));

  if (const auto* pull = operation.AsPull()) return Pull(request, *pull);
  if (const auto* check = operation.AsCheckFolder()) {
    PS_RETURN_IF_ERROR(CheckFolder(*check));
    responder.Reply(Message{});
  } else if (operation.AsDescribe() != nullptr) {
    lanes_.Drain();
    responder.Reply(Message{Pack(tables_.Describe())});
  } else if (operation.AsCloseSession() != nullptr) {
    groups_.FailWhereGone([&](uint64_t client) { return client == request.client; },
                          "disconnected before its data had ended");
    sessions_.Close(request.client);
    responder.Reply(Message{});
  } else {
    Sequence(request, header, *changes);
  }
  return absl::OkStatus();
}

void TableService::Sequence(Request& request, proto::TableRequestT& header, ChangeWindow& changes) {
  const bool is_waiting = changes.Offer(header.sequence, std::move(header.operation),
                                        std::move(request.message.arrays), request.responder);
  // The first server's word is enough for the trainer's log.
  if (is_waiting && tables_.shards().begin == 0) {
    if (const auto wait = groups_.DescribeWait(request.client)) request.responder.SayWaiting(*wait);
  }
  while (const std::optional<Change> change = changes.TakeNext()) {
    const absl::Status status = Apply(request.client, *change);
    if (!status.ok()) change->outcome->Set(status);
  }
}

absl::Status TableService::OpenSession(const Request& request, const proto::OpenSessionT& open) {
  if (!tables_.HasPlace(open)) {
    lanes_.Drain();
    PS_RETURN_IF_ERROR(tables_.TakePlace(open));
    sessions_.CloseAll();  // They would route keys by the old place.
  }
  proto::TableReplyT reply;
  reply.session = sessions_.Open(request.client);
  request.responder.Reply(Message{Pack(reply)});
  return absl::OkStatus();
}

absl::Status TableService::Pull(const Request& request, const proto::PullT& pull) {
  PS_ASSIGN_OR_RETURN(std::vector<RowPart> parts, tables_.CheckPull(pull, request.message.arrays));
  const Missing missing = pull.zeros_for_missing ? Missing::kZeros : Missing::kInitialValue;
  auto release = [this, missing, parts = std::move(parts)](const absl::Status& status,
                                                           const Responder& responder) mutable {
    if (!status.ok()) return responder.Reply(status);
    Message reply;
    for (RowPart& part : parts) {
      reply.arrays.push_back(part.values);
      // Zeros are for scoring, which no push follows.
      if (missing == Missing::kInitialValue) recent_pulls_.Remember(part);
    }
    Extent extent;
    extent.Add(parts);
    lanes_.Submit(
        tables_.shards(), extent,
        [parts, missing](ShardRange shards) { PullRows(parts, missing, shards); },
        [responder, reply = std::move(reply)] { responder.Reply(reply); });
  };
  if (pull.group == 0) {
    release(absl::OkStatus(), request.responder);
  } else {
    groups_.AwaitSteps(request.client, pull.group, pull.min_steps, request.responder, release);
  }
  return absl::OkStatus();
}

absl::Status TableService::CheckFolder(const proto::CheckFolderT& check) const {
  PS_RETURN_IF_ERROR(CheckAllowed(check.folder, options_.allowed_folders));
  if (check.probe.find('/') != std::string::npos) return Invalid("a probe is a file's name");
  const std::string probe = absl::StrCat(check.folder, "/", check.probe);
  if (const absl::Status seen = runtime_.files.Open(probe).status(); !seen.ok()) {
    return Refused("it does not share the folder ", check.folder, " with trainer 0 (",
                   seen.message(), "). Put checkpoints on a file system that all hosts mount.");
  }
  const std::string own = absl::StrCat(probe, "-", absl::Hex(UniqueId()));
  const absl::Status written = runtime_.files.WriteFile(own, "probe");
  runtime_.files.Remove(own).IgnoreError();
  return written;
}

absl::Status TableService::Apply(uint64_t client, const Change& change) {
  const proto::TableOperationUnion& operation = change.operation;
  if (const auto* push = operation.AsPush()) return Push(client, *push, change);
  if (const auto* insert = operation.AsInsert()) return Insert(*insert, change);
  if (const auto* save = operation.AsSave()) return Save(*save, change);
  if (const auto* create = operation.AsCreateTable()) {
    PS_RETURN_IF_ERROR(tables_.Create(*create));
  } else if (const auto* begin = operation.AsBeginSteps()) {
    PS_RETURN_IF_ERROR(groups_.Begin(client, *begin));
  } else if (const auto* end = operation.AsEndSteps()) {
    PS_RETURN_IF_ERROR(groups_.End(client, end->group));
  } else {
    return absl::UnimplementedError("this server does not know the request");
  }
  change.outcome->Set(Message{});
  return absl::OkStatus();
}

absl::Status TableService::Push(uint64_t client, const proto::PushT& push, const Change& change) {
  PS_ASSIGN_OR_RETURN(PushWork work, tables_.CheckPush(push, change.arrays));
  Contribution contribution{std::move(work), change.outcome};
  if (push.group != 0) {
    return groups_.Contribute(client, push.group, push.steps, std::move(contribution));
  }
  SubmitStep({std::move(contribution)});
  return absl::OkStatus();
}

void TableService::SubmitStep(std::vector<Contribution> step) {
  std::vector<PushWork> pushes;
  std::vector<std::shared_ptr<Outcome>> outcomes;
  Extent extent;
  for (Contribution& contribution : step) {
    for (RowPart& part : contribution.work.parts) recent_pulls_.Recall(part);
    extent.Add(contribution.work.parts);
    pushes.push_back(std::move(contribution.work));
    outcomes.push_back(contribution.outcome);
  }
  lanes_.Submit(
      tables_.shards(), extent,
      [pushes = std::move(pushes)](ShardRange shards) { ApplyStep(pushes, shards); },
      [outcomes = std::move(outcomes)] {
        for (const auto& outcome : outcomes) outcome->Set(Message{});
      });
}

absl::Status TableService::Insert(const proto::InsertT& insert, const Change& change) {
  PS_ASSIGN_OR_RETURN(const std::vector<RowPart> parts, tables_.CheckInsert(insert, change.arrays));
  Extent extent;
  extent.Add(parts);
  lanes_.Submit(
      tables_.shards(), extent, [parts](ShardRange shards) { InsertRows(parts, shards); },
      [outcome = change.outcome] { outcome->Set(Message{}); });
  return absl::OkStatus();
}

absl::Status TableService::Save(const proto::SaveT& save, const Change& change) {
  PS_RETURN_IF_ERROR(CheckAllowed(save.folder, options_.allowed_folders));
  lanes_.Drain();
  PS_ASSIGN_OR_RETURN(const proto::TableReplyT reply, tables_.Save(runtime_.files, save));
  change.outcome->Set(Message{Pack(reply)});
  return absl::OkStatus();
}

}  // namespace parashard
