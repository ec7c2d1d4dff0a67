#include "server/table_service.h"

#include <ranges>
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
  if (const auto* list = header.operation.AsListKeys()) {
    const size_t bytes = size_t{list->limit} * sizeof(Key);
    if (bytes > kMaxFrameBytes) return Invalid("the keys asked for do not fit one frame");
    PS_RETURN_IF_ERROR(request.responder.CheckReplySize(bytes * header.sequences.size()));
  }
  return header;
}

absl::Status CheckPartitions(proto::TableRequestT& header) {
  // A client with a list of servers opens its session in all the partitions at its index.
  if (const auto* open = header.operation.AsOpenSession(); open != nullptr && header.cluster == 0) {
    PS_ASSIGN_OR_RETURN(const ShardRange range, ShardsAt(*open));
    header.range = open->server_index;
    header.first_partition = 0;
    header.sequences.resize(PartitionShards::CountIn(range));
  }
  if (header.sequences.empty() || header.range >= kShardCount ||
      header.first_partition + header.sequences.size() > kMaxPartitions) {
    return Invalid("a table request is malformed: it is not for this server's partitions");
  }
  return absl::OkStatus();
}

// The ids of the partitions that a request is for.
auto PartitionsOf(const proto::TableRequestT& request) {
  const uint32_t first = ShardMap::PartitionId(request.range, request.first_partition);
  return std::views::iota(first, static_cast<uint32_t>(first + request.sequences.size()));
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
  if (member_ != nullptr) member_->Stop();
  partitions_.Interrupt();
}

absl::Status TableService::Recover() {
  PS_RETURN_IF_ERROR(partitions_.Recover());
  // Recovered clients get a full peer timeout to reconnect.
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    ForPartitionsOf(thread, [&](uint32_t, Partition& partition) {
      for (const uint64_t client : partition.state().WatchedClients()) liveness_.MarkAlive(client);
    });
  }
  if (member_ != nullptr) member_->Join();
  return absl::OkStatus();
}

Service& TableService::BecomeMember(Member self, std::shared_ptr<Election> election) {
  member_ = std::make_unique<ClusterMember>(
      runtime_, options_, std::move(self), std::move(election), partitions_, threads_, liveness_,
      failure_, [this](size_t thread) { FinishRequests(thread); });
  return *member_;
}

void TableService::Handle(Request request) {
  absl::StatusOr<proto::TableRequestT> header = ReadHeader(request);
  if (!header.ok()) return request.responder.Reply(header.status());
  const bool is_opening = header->cluster == 0 && header->operation.AsOpenSession() != nullptr;
  if (member_ != nullptr && is_opening) {
    proto::TableReplyT reply;
    reply.coordinator = member_->coordinator_url();
    return request.responder.Reply(Message{Pack(reply)});
  }
  if (const absl::Status valid = CheckPartitions(*header); !valid.ok())
    return request.responder.Reply(valid);
  const std::optional<Inbox::Call> call = inbox_.Put(std::move(request));
  if (!call) return;
  const auto posted = std::make_shared<Posted>(*call, *std::move(header));
  const proto::TableOperationUnion& operation = posted->header.operation;
  if (operation.AsOpenSession() != nullptr) {
    threads_.PostExclusive([this, posted] { OpenSession(*posted); });
  } else if (operation.AsLoad() != nullptr) {
    threads_.PostExclusive([this, posted] { Load(*posted); });
  } else if (operation.AsCheckLoad() != nullptr || operation.AsCheckFolder() != nullptr) {
    threads_.PostToOne(threads_.OwnerOf(posted->header.first_partition),
                       [this, posted](size_t) { CheckInBackground(posted); });
  } else {
    PartitionThreads::Set owners = 1;
    for (const uint32_t id : PartitionsOf(posted->header)) owners.set(threads_.OwnerOf(id));
    threads_.Post(owners, [this, posted](size_t thread) { Serve(*posted, thread); });
  }
}

void TableService::Take(Posted& posted) {
  const std::lock_guard lock(posted.taking);
  if (posted.request != nullptr) return;
  Request request = inbox_.Take(posted.call);
  posted.reply = std::make_shared<GatheredReply>(request.responder, posted.header.sequences.size());
  posted.request =
      std::make_shared<SharedRequest>(request.client, std::move(posted.header),
                                      std::move(request.message.arrays), request.responder);
}

absl::StatusOr<std::shared_ptr<CommitGate>> TableService::Admit(const proto::TableRequestT& request,
                                                                uint32_t id) {
  if (request.cluster == 0) {
    if (member_ != nullptr || partitions_.Find(id) == nullptr) return UnknownSession();
    return nullptr;
  }
  std::shared_ptr<CommitGate> gate;
  if (member_ != nullptr && member_->cluster() == request.cluster) gate = member_->GateOf(id);
  if (gate == nullptr) return Misrouted();
  return gate;
}

void TableService::Serve(Posted& posted, size_t thread) {
  Take(posted);
  if (!failure_.status().ok()) return;
  const proto::TableRequestT& header = posted.request->header();
  // A range's first partition knows for all of them which sessions are in use.
  if (thread == 0 && header.first_partition > 0) {
    if (Partition* first = partitions_.Find(ShardMap::PartitionId(header.range, 0)))
      first->state().sessions().Find(posted.request->client(), header.session).IgnoreError();
  }
  for (const uint32_t id : PartitionsOf(header)) {
    if (threads_.OwnerOf(id) != thread) continue;
    const size_t slot = id - PartitionsOf(header).front();
    if (auto gate = Admit(header, id); gate.ok()) {
      partitions_.Find(id)->Serve(
          {posted.request, header.sequences[slot], {posted.reply, slot, *std::move(gate)}});
    } else {
      posted.reply->Answer(slot, gate.status());
    }
  }
  FinishRequests(thread);
}

void TableService::OpenSession(Posted& posted) {
  Take(posted);
  if (!failure_.status().ok()) return;
  const proto::TableRequestT& header = posted.request->header();
  absl::Status status;
  if (header.cluster == 0) status = partitions_.Place(*header.operation.AsOpenSession());
  const std::vector<uint32_t> ids(PartitionsOf(header).begin(), PartitionsOf(header).end());
  for (const uint32_t id : ids) status.Update(Admit(header, id).status());
  if (!failure_.status().ok()) return;
  if (!status.ok()) return posted.reply->responder().Reply(status);

  partitions_.OpenSession(posted.request->client(), ids);
  for (size_t slot = 0; slot < ids.size(); ++slot) {
    StateMachine& state = partitions_.Find(ids[slot])->state();
    proto::TableReplyT reply;
    reply.session = state.sessions().IdOf(posted.request->client());
    reply.sessions = {reply.session};
    reply.epoch = state.tables().last_load.epoch;
    const PartitionResponder responder(posted.reply, slot, *Admit(header, ids[slot]));
    state.wal().AfterDurable(
        [responder, packed = Pack(reply)] { responder.Reply(Message{packed}); });
  }
  for (size_t thread = 0; thread < threads_.size(); ++thread) FinishRequests(thread);
}

// Afterwards the partitions serve it as any other change: from their cached replies if it has been
// applied, and otherwise by logging its refusal.
void TableService::Load(Posted& posted) {
  Take(posted);
  if (!failure_.status().ok()) return;
  SharedRequest& request = *posted.request;
  const proto::TableRequestT& header = request.header();
  std::vector<uint32_t> due;
  for (const uint32_t id : PartitionsOf(header)) {
    if (const auto gate = Admit(header, id); !gate.ok())
      return posted.reply->responder().Reply(gate.status());
    const uint64_t sequence = header.sequences[id - PartitionsOf(header).front()];
    const auto changes =
        partitions_.Find(id)->state().sessions().Find(request.client(), header.session);
    // It has overtaken an earlier change, and its client will send it again.
    if (changes.ok() && (*changes)->next() < sequence) return;
    if (changes.ok() && (*changes)->next() == sequence) due.push_back(id);
  }
  std::map<uint32_t, proto::TablesReplacedT> records;
  if (!due.empty()) request.refusal = partitions_.Load(request, due, records);
  for (const uint32_t id : due) {
    if (member_ == nullptr || !failure_.status().ok()) break;
    Replica& replica = *member_->replicas(threads_.OwnerOf(id)).Find(id);
    replica.Reattach(records.contains(id) ? &records[id] : nullptr);
  }
  for (size_t thread = 0; thread < threads_.size(); ++thread) Serve(posted, thread);
}

// The request stays in the inbox until it is answered, so that its resends start no further check.
void TableService::CheckInBackground(const std::shared_ptr<Posted>& posted) {
  if (!failure_.status().ok()) return;
  const proto::TableRequestT& header = posted->header;
  const uint32_t first = PartitionsOf(header).front();
  absl::Status admitted = Admit(header, first).status();
  if (admitted.ok()) {
    Sessions& sessions = partitions_.Find(first)->state().sessions();
    admitted = sessions.Find(posted->call.first, header.session).status();
  }
  if (!admitted.ok()) return inbox_.Take(posted->call).responder.Reply(admitted);
  std::vector<ShardRange> shards;
  for (const uint32_t id : PartitionsOf(header)) {
    shards.push_back(partitions_.store().ranges().ShardsOfPartition(id).own);
  }
  checker_->Post([this, posted, shards = std::move(shards)] {
    const proto::TableOperationUnion& operation = posted->header.operation;
    const absl::Status status =
        operation.AsCheckLoad() != nullptr
            ? partitions_.CheckLoad(*operation.AsCheckLoad(), shards)
            : CheckFolder(runtime_.files, options_, *operation.AsCheckFolder());
    if (absl::IsCancelled(status)) return;
    inbox_.Take(posted->call)
        .responder.Reply(status.ok() ? absl::StatusOr<Message>(Message{}) : status);
  });
}

void TableService::ForPartitionsOf(size_t thread,
                                   absl::FunctionRef<void(uint32_t, Partition&)> visit) {
  if (!failure_.status().ok()) return;
  for (const auto& [id, partition] : partitions_.OfThread(thread)) visit(id, *partition);
}

void TableService::FinishRequests(size_t thread) {
  // The backups get their records first, and work while this thread does.
  if (member_ != nullptr && failure_.status().ok()) member_->replicas(thread).Ship();
  bool has_slice = false;
  ForPartitionsOf(thread, [&](uint32_t id, Partition& partition) {
    partition.FinishRequests();
    has_slice |= partition.has_slice() && Leads(id);
  });
  if (has_slice && std::exchange(is_slice_posted_[thread], 1) == 0) {
    threads_.PostToOne(thread, [this](size_t own) { RunSlice(own); });
  }
}

void TableService::RunSlice(size_t thread) {
  is_slice_posted_[thread] = 0;
  bool has_run = false;
  ForPartitionsOf(thread, [&](uint32_t id, Partition& partition) {
    if (partition.has_slice() && Leads(id) && !std::exchange(has_run, true)) partition.RunSlice();
  });
  FinishRequests(thread);
}

void TableService::Tick() {
  if (liveness_.now() < next_periodic_work_) return;
  next_periodic_work_ = liveness_.now() + runtime_.timeouts.heartbeat();
  if (const auto round = metrics_.BeginRound(threads_.size())) {
    threads_.PostToAll([this, round, dead = std::make_shared<DeadClients>()](size_t thread) {
      RunPeriodicWork(thread, *round, *dead);
    });
  }
}

void TableService::RunPeriodicWork(size_t thread, ServerMetrics::Round& round, DeadClients& dead) {
  const auto is_dead = [&](uint64_t client) {
    const std::lock_guard lock(dead.mutex);
    const auto [known, is_new] = dead.is_dead.try_emplace(client);
    if (is_new) known->second = !liveness_.IsAlive(client);
    return known->second;
  };
  ForPartitionsOf(thread, [&](uint32_t id, Partition& partition) {
    if (Leads(id)) partition.state().DropSilent(is_dead, PeerTimeoutMessage(runtime_.timeouts));
    round.Add(id, partition, Leads(id));
  });
  FinishRequests(thread);
  if (failure_.status().ok()) round.FinishThread();
}

}  // namespace parashard
