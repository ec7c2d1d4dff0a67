#include "server/replication/cluster_member.h"

#include <algorithm>
#include <utility>

#include "communicator/client/operations.h"

namespace parashard {
namespace {

// Collects the results of an AppendRecords from the threads, and then replies. Thread-safe.
class GatheredResults {
 public:
  GatheredResults(Responder responder, size_t count)
      : responder_(std::move(responder)), surplus_(count), missing_(count) {
    reply_.results.resize(count);
  }

  void Answer(size_t index, proto::AppendResultT result, Frames surplus) {
    reply_.results[index] = std::make_unique<proto::AppendResultT>(std::move(result));
    surplus_[index] = std::move(surplus);
    if (--missing_ > 0) return;
    Message message{Pack(reply_)};
    for (const Frames& frames : surplus_) std::ranges::copy(frames, back_inserter(message.arrays));
    responder_.Reply(message);
  }

 private:
  const Responder responder_;
  proto::AppendReplyT reply_;
  std::vector<Frames> surplus_;
  std::atomic<size_t> missing_;
};

template <typename Predicate>
std::vector<uint32_t> PartitionsWhere(const ClusterMap& map, Predicate predicate) {
  std::vector<uint32_t> ids;
  for (uint32_t id = 0; id < map.partitions.size(); ++id) {
    if (predicate(map.partitions[id])) ids.push_back(id);
  }
  return ids;
}

// Whether this run of the server is a replica of every partition that is meant for it.
bool HasItsShare(const ClusterMap& map, const Incarnation& self) {
  const auto own = map.members.find(self.member);
  if (own == map.members.end() || own->second.is_down || !own->second.incarnation.IsSameRun(self))
    return false;
  return std::ranges::all_of(map.partitions, [&](const Placement& one) {
    return std::ranges::count(one.target, self.member) == 0 ||
           std::ranges::any_of(one.replicas, std::bind_front(&Incarnation::IsSameRun, &self));
  });
}

}  // namespace

ClusterMember::ClusterMember(const Runtime& runtime, const ServerOptions& options, Member self,
                             std::shared_ptr<Election> election, PartitionSet& partitions,
                             PartitionThreads& threads, Liveness& liveness, Cancellation& failure,
                             FinishTask finish_task)
    : runtime_(runtime),
      self_(std::move(self)),
      election_(std::move(election)),
      threads_(threads),
      failure_(failure),
      finish_task_(std::move(finish_task)),
      copier_(options.new_executor()),
      channels_(runtime, nullptr),
      context_{runtime, options, self_.incarnation, partitions, liveness, channels_, *copier_},
      copies_(context_, failure),
      statuses_(threads.size()) {
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    replicas_.emplace_back(context_, copies_, thread, [this, thread](std::function<void()> task) {
      threads_.PostToOne(thread, [this, task = std::move(task)](size_t own) {
        if (failure_.status().ok()) task();
        finish_task_(own);
      });
    });
  }
}

void ClusterMember::Join() {
  const ClusterOptions& options = *context_.options.cluster;
  const PartitionStore& store = context_.partitions.store();
  report_.member = std::make_unique<proto::MemberEntryT>(EncodeMember(self_));
  report_.replica_count = context_.options.storage.replicas;
  report_.first_servers = options.first_servers;
  report_.cluster = store.cluster();
  brings_tables_ = store.cluster() == 0 && context_.partitions.has_tables();
  if (brings_tables_) {
    report_.list_index = store.placement()->server_index;
    report_.list_size = store.placement()->server_count;
  }
  coordinator_.emplace(
      runtime_, election_,
      PlacementClient::Events{
          .on_map = [this](const auto& map) { OnMap(map); },
          .on_failure = [this](const absl::Status& why) { failure_.Cancel(why); }});
  coordinator_->Watch(/*creates_cluster=*/false);
}

void ClusterMember::Stop() {
  coordinator_.reset();
  copier_->Stop();
  copies_.Stop();
  for (ThreadReplicas& replicas : replicas_) replicas.Stop();
  channels_.CloseAll();
}

std::shared_ptr<CommitGate> ClusterMember::GateOf(uint32_t id) {
  Replica* replica = replicas_[threads_.OwnerOf(id)].Find(id);
  const Primary* primary = replica != nullptr ? replica->primary() : nullptr;
  return primary != nullptr && primary->is_serving() ? primary->gate() : nullptr;
}

void ClusterMember::OnMap(const std::shared_ptr<const ClusterMap>& map) {
  // A rolling restart stops the next server once this one is ready.
  if (HasItsShare(*map, self_.incarnation)) runtime_.metrics->AdvanceHealth(Health::kReady);
  if (!map->is_created()) return;
  std::unique_lock lock(mutex_);
  if (map_ == nullptr) {
    // An older map, from a leader that has been deposed, could tell it to drop what it must keep.
    const auto own = map->members.find(self_.incarnation.member);
    if (own == map->members.end() || !own->second.incarnation.IsSameRun(self_.incarnation)) return;
    threads_.PostExclusive([this, map] { TakeFirstMap(*map); });
  } else if (map->cluster != map_->cluster) {
    return;
  }
  map_ = map;
  lock.unlock();
  channels_.KeepOnly(*map);
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    PostAndReport(thread, [this, map, thread] {
      const auto is_held = [member = self_.incarnation.member](const Placement& one) {
        return one.Has(member) || one.learner.member == member;
      };
      if (thread == 0) context_.partitions.store().ShareBudgetAmong(PartitionsWhere(*map, is_held));
      replicas_[thread].Configure(map);
    });
  }
}

void ClusterMember::TakeFirstMap(const ClusterMap& map) {
  // A folder that has seen no map can be in a set only from the cluster's creation, and nothing has
  // been committed without it. So its replicas begin empty.
  const bool are_new = context_.partitions.store().cluster() == 0;
  const std::vector<uint32_t> own = PartitionsWhere(map, [&](const Placement& one) {
    return one.Has(self_.incarnation.member) && one.reset_in == 0;
  });
  if (!failure_.Check(context_.partitions.JoinCluster(map.cluster, map.ranges().server_count, own,
                                                      brings_tables_)))
    return;
  for (ThreadReplicas& replicas : replicas_) replicas.AdoptPartitions(are_new);
  cluster_ = map.cluster;
}

void ClusterMember::PostAndReport(size_t thread, std::function<void()> task) {
  threads_.PostToOne(thread, [this, task = std::move(task)](size_t own) {
    if (!failure_.status().ok()) return;
    task();
    finish_task_(own);
    ThreadReplicas& replicas = replicas_[own];
    ThreadStatus status{replicas.Report(), replicas.lag(), replicas.is_waiting()};
    const std::lock_guard lock(mutex_);
    statuses_[own] = std::move(status);
  });
}

void ClusterMember::Tick() {
  // A server that has failed falls silent, so that others take its place.
  if (!failure_.status().ok()) return;
  const Seconds now = runtime_.clock.Now();
  channels_.CloseUnused();
  std::unique_lock lock(mutex_);
  const bool is_due = now >= next_tick_;
  if (is_due) next_tick_ = now + runtime_.timeouts.lease / 8;
  std::vector<proto::PartitionReportT> reports;
  uint64_t lag = 0;
  for (size_t thread = 0; thread < statuses_.size(); ++thread) {
    ThreadStatus& status = statuses_[thread];
    std::ranges::copy(status.reports, back_inserter(reports));
    lag = std::max(lag, status.lag);
    if ((is_due || status.is_waiting) && !std::exchange(status.is_tick_posted, true))
      PostAndReport(thread, [this, thread] { replicas_[thread].Tick(); });
  }
  const auto same = [](const auto& one, const auto& sent) { return one == *sent; };
  if (now < next_report_ && std::ranges::equal(reports, report_.partitions, same)) return;
  next_report_ = now + runtime_.timeouts.failover / 10;
  const std::shared_ptr<const ClusterMap> map = map_;
  lock.unlock();
  SendReport(std::move(reports));
  if (map != nullptr) PublishMetrics(*map, lag);
  if (map == nullptr && !has_told_of_absence_) TellOfAbsence();
}

void ClusterMember::TellOfAbsence() {
  const std::string absence = coordinator_->DescribeAbsence();
  has_told_of_absence_ = !absence.empty();
  if (has_told_of_absence_) runtime_.log(absl::StrCat("waiting to join the cluster: ", absence));
}

void ClusterMember::SendReport(std::vector<proto::PartitionReportT> reports) {
  ++report_.sequence;
  if (cluster_ != 0) report_.cluster = cluster_;
  if (cluster_ != 0 || !brings_tables_) report_.list_size = 0;
  report_.partitions.clear();
  for (proto::PartitionReportT& report : reports) {
    report_.partitions.push_back(std::make_unique<proto::PartitionReportT>(std::move(report)));
  }
  // A server that replaces another has the same options, and so loads the job's first checkpoint
  // again. The cluster's own tables are newer, so it joins without that.
  const bool offers_checkpoint = report_.list_size != 0 && context_.partitions.is_preloaded();
  coordinator_->Call(report_, [this, offers_checkpoint](const absl::StatusOr<Message>& reply) {
    if (!absl::IsFailedPrecondition(reply.status())) return;
    if (offers_checkpoint) {
      brings_tables_ = false;
    } else {
      failure_.Cancel(reply.status());
    }
  });
}

void ClusterMember::PublishMetrics(const ClusterMap& map, uint64_t lag) const {
  CollectedMetrics collected{.time = runtime_.clock.Now()};
  collected.Add({"server_replication_lag_records",
                 "The most log records of a partition that its backups have not acknowledged."},
                lag);
  collected.Add({"cluster_map_version", "The version of the map that this server has."},
                map.version);
  collected.Add({"cluster_under_replicated_partitions", "Partitions that lack a replica."},
                map.CountUnderReplicated());
  collected.Add({"cluster_moving_partitions", "Partitions that are yet to be copied or moved."},
                map.CountMoving());
  runtime_.metrics->Publish("cluster", std::move(collected));
}

void ClusterMember::Handle(Request request) {
  auto header = Unpack<proto::ReplicationRequestT>(request.message.header, "a replication request");
  absl::Status status = header.status();
  if (status.ok() && !self_.incarnation.IsSameRun({header->receiver, header->receiver_run}))
    status = Misrouted();
  if (!status.ok()) return request.responder.Reply(status);
  if (const auto* piece = header->operation.AsCopyPiece())
    return copies_.Receive(*piece, std::move(request));
  auto* append = header->operation.AsAppendRecords();
  status = append != nullptr && !append->entries.empty()
               ? ReceiveRecords(header->sender, std::move(*append), request)
               : Invalid("a replication request is malformed: it has no operation");
  if (!status.ok()) request.responder.Reply(status);
}

absl::Status ClusterMember::ReceiveRecords(uint64_t sender, proto::AppendRecordsT append,
                                           Request& request) {
  struct Received {
    proto::AppendRecordsT append;
    std::vector<std::vector<LogRecord>> records;  // For each entry.
  };
  const auto received = std::make_shared<Received>(std::move(append));
  std::span<const Buffer> frames = request.message.arrays;
  PartitionThreads::Set owners;
  for (const auto& entry : received->append.entries) {
    if (entry->records == nullptr) return Invalid("a replication request is malformed");
    PS_ASSIGN_OR_RETURN(received->records.emplace_back(), TakeRecords(*entry->records, frames));
    owners.set(threads_.OwnerOf(entry->records->partition));
  }
  const auto results =
      std::make_shared<GatheredResults>(std::move(request.responder), received->records.size());
  threads_.Post(owners, [this, sender, received, results](size_t thread) {
    for (size_t index = 0; index < received->records.size() && failure_.status().ok(); ++index) {
      const proto::AppendEntryT& entry = *received->append.entries[index];
      if (threads_.OwnerOf(entry.records->partition) != thread) continue;
      replicas_[thread].Receive(sender, entry, received->records[index],
                                std::bind_front(&GatheredResults::Answer, results, index));
    }
    finish_task_(thread);
  });
  return absl::OkStatus();
}

}  // namespace parashard
