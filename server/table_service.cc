#include "server/table_service.h"

#include <utility>

#include "common/flat.h"
#include "common/random.h"
#include "communicator/client/operations.h"
#include "server/partition/row_checks.h"
#include "server/server_metrics.h"

namespace parashard {

TableService::TableService(const Runtime& runtime, Liveness& liveness, ServerOptions options,
                           ServerFolder* folder, Cancellation& failure)
    : runtime_(runtime),
      liveness_(liveness),
      options_(std::move(options)),
      folder_(folder),
      failure_(failure),
      spill_(options_, folder, runtime.log, failure),
      state_(options_, runtime.files, spill_, failure),
      storage_(runtime, options_, folder, spill_, state_, failure),
      dispatcher_(options_.new_executor()) {}

absl::Status TableService::Recover() {
  PS_RETURN_IF_ERROR(storage_.Recover());
  // Recovered clients get a full peer timeout to reconnect.
  for (const uint64_t client : state_.WatchedClients()) liveness_.MarkAlive(client);
  if (!options_.preload) return absl::OkStatus();
  const std::string& folder = options_.preload->folder;
  if (state_.tables().size() == 0) {
    const absl::Status loaded = LoadAtStart(*options_.preload);
    // Its own code would be taken for a fault of the server's folder.
    return loaded.ok() ? loaded : Invalid("cannot load ", folder, ": ", loaded.message());
  }
  runtime_.log(absl::StrCat("the recovered tables are kept, so ", folder, " is not loaded"));
  return absl::OkStatus();
}

// The server acts as a client. The servers cannot agree on a random epoch, so they use the
// version's id.
absl::Status TableService::LoadAtStart(const Preload& preload) {
  PS_ASSIGN_OR_RETURN(const auto checkpoint,
                      CheckpointReader::Open(runtime_.files, preload.folder));
  const uint64_t id = checkpoint.manifest().id;
  PS_RETURN_IF_ERROR(state_.checkpoints().CheckLoad({.version = checkpoint.folder(), .id = id}));
  const uint64_t client = UniqueId();
  proto::TableRequestT request;
  request.sequence = 1;
  request.operation.Set(proto::LoadT{
      .version = checkpoint.folder(), .id = id, .epoch = id, .owner = checkpoint.folder()});
  PS_ASSIGN_OR_RETURN(request.session,
                      state_.OpenSession(client, {.map_version = ShardMap::kVersion,
                                                  .server_index = preload.server_index,
                                                  .server_count = preload.server_count}));
  PS_ASSIGN_OR_RETURN(DuplicateWindow * changes, state_.sessions().Find(client, request.session));
  PS_ASSIGN_OR_RETURN(const auto reply, changes->Receive(std::move(request), {}));
  storage_.Load(client, *changes->TakeNext());
  PS_RETURN_IF_ERROR(failure_.status());
  state_.CloseSession(client);
  return reply->result()->status();
}

void TableService::Handle(Request request) {
  if (const auto call = inbox_.Put(std::move(request))) {
    dispatcher_->Post([this, call] { Serve(inbox_.Take(*call)); });
  }
}

void TableService::Serve(Request request) {
  if (!failure_.status().ok()) return;
  if (const absl::Status status = Dispatch(request); !status.ok()) request.responder.Reply(status);
  storage_.MaybeSnapshot();
}

void TableService::Tick() {
  if (liveness_.now() < next_periodic_work_) return;
  next_periodic_work_ = liveness_.now() + runtime_.timeouts.heartbeat();
  if (!is_periodic_work_posted_.exchange(true)) dispatcher_->Post([this] { RunPeriodicWork(); });
}

void TableService::RunPeriodicWork() {
  is_periodic_work_posted_ = false;
  if (!failure_.status().ok()) return;
  state_.DropSilent([&](uint64_t client) { return !liveness_.IsAlive(client); },
                    PeerTimeoutMessage(runtime_.timeouts));
  MeasureFolder();
  CollectedMetrics collected = CollectServerMetrics(state_, usage_, options_.budget());
  collected.time = runtime_.clock.Now();
  runtime_.metrics->Publish("tables", std::move(collected));
}

// Requests wait meanwhile, so on a slow volume it is done less often.
void TableService::MeasureFolder() {
  const Seconds start = runtime_.clock.Now();
  if (folder_ == nullptr || start < next_measurement_) return;
  usage_ = folder_->Measure();
  next_measurement_ = start + std::min(200 * (runtime_.clock.Now() - start), Seconds(30));
}

absl::Status TableService::Dispatch(Request& request) {
  PS_ASSIGN_OR_RETURN(auto header,
                      Unpack<proto::TableRequestT>(request.message.header, "a table request"));
  const proto::TableOperationUnion& operation = header.operation;
  // The verifier lets a kind pass without its table, which could not be packed for the log.
  if (operation.value == nullptr)
    return Invalid("a table request is malformed: it has no operation");
  const Responder& responder = request.responder;
  responder.Name(OperationName(header));
  if (const auto* open = operation.AsOpenSession()) return OpenSession(request, *open);
  if (const auto* give_up = operation.AsGiveUpLease()) {
    state_.GiveUpLease(give_up->pass_id);
    state_.wal().AfterDurable([responder] { responder.Reply(Message{}); });
    return absl::OkStatus();
  }

  PS_ASSIGN_OR_RETURN(DuplicateWindow * changes,
                      state_.sessions().Find(request.client, header.session));
  if (operation.AsListVersions() != nullptr) {
    return Refused("it has no versions, as it was not started with --follow");
  }
  const bool reads_tables = operation.AsPull() != nullptr || operation.AsFetch() != nullptr ||
                            operation.AsDescribe() != nullptr || operation.AsListKeys() != nullptr;
  if (reads_tables && header.sequence >= changes->next()) {
    // The change that this read has overtaken may be waiting for the credit that the read holds.
    responder.ReleaseCredit();
    changes->HoldRead(header.sequence, std::move(request));
    return absl::OkStatus();
  }
  if (const auto* pull = operation.AsPull()) return Pull(request, *pull);
  if (const auto* fetch = operation.AsFetch()) return Fetch(request, *fetch);
  if (const auto* list = operation.AsListKeys()) return ListKeys(request, *list);
  if (const auto* await = operation.AsAwaitSave()) {
    state_.checkpoints().AwaitSave(await->id, responder);
  } else if (const auto* check = operation.AsCheckFolder()) {
    PS_RETURN_IF_ERROR(state_.checkpoints().CheckFolder(*check));
    responder.Reply(Message{});
  } else if (const auto* resume = operation.AsResumeSession()) {
    if (changes->next() <= resume->answered) {
      return absl::DataLossError(
          "it has lost changes that it acknowledged: a power cut took the end of its log, or its "
          "folder is an older copy");
    }
    responder.Reply(Message{});
  } else if (operation.AsDescribe() != nullptr) {
    const auto paused = state_.rows().Pause();
    proto::TableReplyT reply = state_.tables().Describe();
    reply.is_half_written = state_.leases().is_half_written();
    responder.Reply(Message{Pack(reply)});
  } else if (const auto* lease = operation.AsDescribeLease()) {
    proto::TableReplyT reply;
    PS_ASSIGN_OR_RETURN(reply.unchanged_since,
                        state_.leases().UnchangedSince(lease->pass_id, request.client));
    responder.Reply(Message{Pack(reply)});
  } else if (operation.AsCloseSession() != nullptr) {
    state_.CloseSession(request.client);
    responder.Reply(Message{});
  } else {
    return ReceiveChange(request, std::move(header), *changes);
  }
  return absl::OkStatus();
}

absl::Status TableService::ReceiveChange(Request& request, proto::TableRequestT header,
                                         DuplicateWindow& changes) {
  const uint64_t sequence = header.sequence;
  const bool is_repeat = sequence < changes.next();
  PS_ASSIGN_OR_RETURN(const auto reply,
                      changes.Receive(std::move(header), std::move(request.message.arrays)));
  // The trainer logs the wait, so it needs to hear of it from only one server.
  if (!reply->Attach(request.responder) && is_repeat && state_.tables().shards().begin == 0) {
    const std::optional<std::string> wait = state_.groups().DescribeWait(request.client);
    if (wait) request.responder.ReportWaiting(*wait);
  }
  while (failure_.status().ok()) {
    std::optional<Change> change = changes.TakeNext();
    if (!change) break;
    if (change->request.operation.AsLoad() != nullptr) {
      storage_.Load(request.client, *std::move(change));
    } else {
      state_.ApplyAndLog(request.client, *std::move(change));
    }
  }
  if (!failure_.status().ok()) return absl::OkStatus();
  if (sequence >= changes.next() || state_.groups().HoldsPushOf(request.client)) {
    request.responder.ReleaseCredit();
  }
  for (Request& read : changes.TakeDueReads()) Serve(std::move(read));
  return absl::OkStatus();
}

absl::Status TableService::OpenSession(const Request& request, const proto::OpenSessionT& open) {
  proto::TableReplyT reply;
  PS_ASSIGN_OR_RETURN(reply.session, state_.OpenSession(request.client, open));
  reply.epoch = state_.tables().last_load.epoch;
  state_.wal().AfterDurable(
      [responder = request.responder, header = Pack(reply)] { responder.Reply(Message{header}); });
  return absl::OkStatus();
}

absl::Status TableService::Pull(const Request& request, const proto::PullT& pull) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  PS_ASSIGN_OR_RETURN(std::vector<RowPart> parts, CheckPull(state_.tables(), pull, request));
  const OnMissing on_missing =
      pull.zeros_for_missing ? OnMissing::kZeros : OnMissing::kInitialValue;
  auto release = [this, on_missing, parts = std::move(parts)](const absl::Status& status,
                                                              const Responder& responder) {
    if (!status.ok()) return responder.Reply(status);
    state_.CountTraffic(parts, &Traffic::pulled_rows);
    Message reply;
    for (const RowPart& part : parts) reply.arrays.push_back(part.values);
    state_.rows().Pull(parts, on_missing,
                       [responder, reply = std::move(reply)] { responder.Reply(reply); });
  };
  if (pull.group == 0) {
    release(absl::OkStatus(), request.responder);
  } else {
    state_.groups().AwaitSteps(request.client, pull.group, pull.min_steps, request.responder,
                               release);
  }
  return absl::OkStatus();
}

absl::Status TableService::ListKeys(const Request& request, const proto::ListKeysT& list) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  PS_ASSIGN_OR_RETURN(const Table* table, state_.tables().Find(list.name));
  const size_t bytes = size_t{list.limit} * sizeof(Key);
  if (bytes > kMaxFrameBytes) return Invalid("the keys asked for do not fit one frame");
  PS_RETURN_IF_ERROR(request.responder.CheckReplySize(bytes));
  const auto paused = state_.rows().Pause();
  PS_ASSIGN_OR_RETURN(const std::vector<Key> keys,
                      table->ListKeys(state_.tables().shards(), list.first_hash, list.limit));
  request.responder.Reply(Message{.arrays = {Buffer::CopyOf<Key>(keys)}});
  return absl::OkStatus();
}

absl::Status TableService::Fetch(const Request& request, const proto::FetchT& fetch) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  const bool is_for_pass = fetch.pass_id != 0;
  if (is_for_pass) PS_RETURN_IF_ERROR(state_.leases().CheckMayFetch(fetch.pass_id, fetch.name));
  PS_ASSIGN_OR_RETURN(const RowPart part, CheckFetch(state_.tables(), fetch, request));
  if (is_for_pass) state_.CountTraffic({&part, 1}, &Traffic::fetched_rows);
  state_.rows().Fetch(part, [responder = request.responder, rows = part.values] {
    responder.Reply(Message{.arrays = {rows}});
  });
  return absl::OkStatus();
}

}  // namespace parashard
