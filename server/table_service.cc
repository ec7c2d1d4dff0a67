#include "server/table_service.h"

#include <utility>

#include "common/flat.h"
#include "communicator/client/operations.h"

namespace parashard {
namespace {

absl::StatusOr<proto::TableRequestT> ReadHeader(const Request& request) {
  PS_ASSIGN_OR_RETURN(auto header,
                      Unpack<proto::TableRequestT>(request.message.header, "a table request"));
  // The verifier lets a kind pass without its table, which could not be packed for the log.
  if (header.operation.value == nullptr)
    return Invalid("a table request is malformed: it has no operation");
  request.responder.Name(OperationName(header));
  if (header.map_version != ShardMap::kVersion) {
    return Refused("the client has routed by version ", header.map_version,
                   " of the map of shards, and this server has version ", ShardMap::kVersion);
  }
  if (header.operation.AsOpenSession() != nullptr) return header;
  if (header.sequences.empty() ||
      header.first_partition + header.sequences.size() > kMaxPartitions) {
    return Invalid("a table request is malformed: it is not for this server's partitions");
  }
  if (const auto* list = header.operation.AsListKeys()) {
    const size_t bytes = size_t{list->limit} * sizeof(Key);
    if (bytes > kMaxFrameBytes) return Invalid("the keys asked for do not fit one frame");
    PS_RETURN_IF_ERROR(request.responder.CheckReplySize(bytes * header.sequences.size()));
  }
  return header;
}

}  // namespace

TableService::TableService(const Runtime& runtime, Listener& listener, ServerOptions options,
                           ServerFolder* folder, Cancellation& failure)
    : runtime_(runtime),
      liveness_(listener.liveness()),
      options_(std::move(options)),
      failure_(failure),
      metrics_(runtime, options_, folder),
      threads_(ThreadCount(options_), options_.new_executor, listener.poller()),
      is_slice_posted_(threads_.size()),
      partitions_(
          runtime, options_, folder, failure,
          [this] { threads_.PostToAll([this](size_t thread) { FinishRequests(thread); }); }),
      checker_(options_.new_executor()) {}

TableService::~TableService() {
  threads_.Stop();
  partitions_.Interrupt();
}

absl::Status TableService::Recover() {
  PS_RETURN_IF_ERROR(partitions_.Recover());
  // Recovered clients get a full peer timeout to reconnect.
  for (size_t index = 0; index < partitions_.size(); ++index) {
    for (const uint64_t client : partitions_[index].state().WatchedClients())
      liveness_.MarkAlive(client);
  }
  return absl::OkStatus();
}

void TableService::Handle(Request request) {
  absl::StatusOr<proto::TableRequestT> header = ReadHeader(request);
  if (!header.ok()) return request.responder.Reply(header.status());
  const std::optional<Inbox::Call> call = inbox_.Put(std::move(request));
  if (!call) return;
  const auto posted = std::make_shared<Posted>(*call, *std::move(header));
  const proto::TableOperationUnion& operation = posted->header.operation;
  if (const auto* open = operation.AsOpenSession()) {
    threads_.PostExclusive([this, posted, open] { OpenSession(inbox_.Take(posted->call), *open); });
  } else if (operation.AsLoad() != nullptr) {
    threads_.PostExclusive([this, posted] { Load(*posted); });
  } else if (operation.AsCheckLoad() != nullptr || operation.AsCheckFolder() != nullptr) {
    threads_.PostToOne(0, [this, posted](size_t) { CheckInBackground(posted); });
  } else {
    const size_t first = posted->header.first_partition;
    const size_t last = first + posted->header.sequences.size() - 1;
    threads_.Post(ThreadOf(first, threads_.size()), ThreadOf(last, threads_.size()),
                  [this, posted](size_t thread) { Serve(*posted, thread); });
  }
}

void TableService::Take(Posted& posted) {
  std::call_once(posted.is_taken, [&] {
    Request request = inbox_.Take(posted.call);
    posted.reply =
        std::make_shared<GatheredReply>(request.responder, posted.header.sequences.size());
    posted.request =
        std::make_shared<SharedRequest>(request.client, std::move(posted.header),
                                        std::move(request.message.arrays), request.responder);
  });
}

void TableService::Serve(Posted& posted, size_t thread) {
  Take(posted);
  if (!failure_.status().ok()) return;
  const proto::TableRequestT& header = posted.request->header();
  if (header.first_partition + header.sequences.size() > partitions_.size()) {
    if (thread == 0) posted.reply->responder().Reply(UnknownSession());
    return;
  }
  // The first partition knows for the whole server which sessions are in use.
  if (thread == 0 && header.first_partition > 0) {
    partitions_[0].state().sessions().Find(posted.request->client(), header.session).IgnoreError();
  }
  ForPartitionsOf(thread, [&](size_t index) {
    const size_t slot = index - header.first_partition;
    if (index < header.first_partition || slot >= header.sequences.size()) return;
    partitions_[index].Serve({posted.request, header.sequences[slot], {posted.reply, slot}});
  });
  FinishRequests(thread);
}

void TableService::OpenSession(const Request& request, const proto::OpenSessionT& open) {
  if (!failure_.status().ok()) return;
  const absl::StatusOr<uint64_t> session = partitions_.OpenSession(request.client, open);
  if (!failure_.status().ok()) return;
  if (!session.ok()) return request.responder.Reply(session.status());
  proto::TableReplyT reply;
  reply.session = *session;
  reply.epoch = partitions_[0].state().tables().last_load.epoch;
  const auto gathered = std::make_shared<GatheredReply>(request.responder, partitions_.size());
  for (size_t index = 0; index < partitions_.size(); ++index) {
    partitions_[index].state().wal().AfterDurable(
        [gathered, index, header = Pack(reply)] { gathered->Answer(index, Message{header}); });
  }
}

// Afterwards the partitions serve it as any other change: from their cached replies if it has been
// applied, and otherwise by logging its refusal.
void TableService::Load(Posted& posted) {
  Take(posted);
  if (!failure_.status().ok()) return;
  SharedRequest& request = *posted.request;
  const proto::TableRequestT& header = request.header();
  bool is_next = header.first_partition == 0 && header.sequences.size() == partitions_.size();
  for (size_t index = 0; is_next && index < partitions_.size(); ++index) {
    const auto changes =
        partitions_[index].state().sessions().Find(request.client(), header.session);
    // It has overtaken an earlier change, and its client will send it again.
    if (changes.ok() && (*changes)->next() < header.sequences[index]) return;
    is_next = changes.ok() && (*changes)->next() == header.sequences[index];
  }
  if (is_next) request.refusal = partitions_.Load(request);
  for (size_t thread = 0; thread < threads_.size(); ++thread) Serve(posted, thread);
}

// The request stays in the inbox until it is answered, so that its resends start no further check.
void TableService::CheckInBackground(const std::shared_ptr<Posted>& posted) {
  if (!failure_.status().ok()) return;
  if (partitions_.size() == 0 ||
      !partitions_[0].state().sessions().Find(posted->call.first, posted->header.session).ok()) {
    return inbox_.Take(posted->call).responder.Reply(UnknownSession());
  }
  checker_->Post([this, posted, server = partitions_[0].state().tables().partition().server] {
    const proto::TableOperationUnion& operation = posted->header.operation;
    const absl::Status status =
        operation.AsCheckLoad() != nullptr
            ? partitions_.CheckLoad(*operation.AsCheckLoad(), server)
            : CheckFolder(runtime_.files, options_, *operation.AsCheckFolder());
    if (absl::IsCancelled(status)) return;
    inbox_.Take(posted->call)
        .responder.Reply(status.ok() ? absl::StatusOr<Message>(Message{}) : status);
  });
}

void TableService::ForPartitionsOf(size_t thread, absl::FunctionRef<void(size_t)> visit) {
  if (!failure_.status().ok()) return;
  for (size_t index = 0; index < partitions_.size(); ++index) {
    if (ThreadOf(index, threads_.size()) == thread) visit(index);
  }
}

void TableService::FinishRequests(size_t thread) {
  bool has_slice = false;
  ForPartitionsOf(thread, [&](size_t index) {
    partitions_[index].FinishRequests();
    has_slice |= partitions_[index].has_slice();
  });
  if (has_slice && std::exchange(is_slice_posted_[thread], 1) == 0) {
    threads_.PostToOne(thread, [this](size_t own) { RunSlice(own); });
  }
}

void TableService::RunSlice(size_t thread) {
  is_slice_posted_[thread] = 0;
  bool has_run = false;
  ForPartitionsOf(thread, [&](size_t index) {
    if (partitions_[index].has_slice() && !std::exchange(has_run, true))
      partitions_[index].RunSlice();
  });
  FinishRequests(thread);
}

void TableService::Tick() {
  if (liveness_.now() < next_periodic_work_) return;
  next_periodic_work_ = liveness_.now() + runtime_.timeouts.heartbeat();
  if (const auto round = metrics_.BeginRound(threads_.size())) {
    threads_.PostToAll([this, round, verdicts = std::make_shared<Verdicts>()](size_t thread) {
      RunPeriodicWork(thread, *round, *verdicts);
    });
  }
}

void TableService::RunPeriodicWork(size_t thread, ServerMetrics::Round& round, Verdicts& verdicts) {
  const auto is_dead = [&](uint64_t client) {
    const std::lock_guard lock(verdicts.mutex);
    const auto [verdict, is_new] = verdicts.is_dead.try_emplace(client);
    if (is_new) verdict->second = !liveness_.IsAlive(client);
    return verdict->second;
  };
  ForPartitionsOf(thread, [&](size_t index) {
    partitions_[index].state().DropSilent(is_dead, PeerTimeoutMessage(runtime_.timeouts));
    round.Add(index, partitions_[index]);
  });
  FinishRequests(thread);
  if (failure_.status().ok()) round.FinishThread();
}

}  // namespace parashard
