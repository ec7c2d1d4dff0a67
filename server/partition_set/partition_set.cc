#include "server/partition_set/partition_set.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/client/operations.h"
#include "server/partition_set/partition_threads.h"

namespace parashard {
namespace {

// Gives a new state machine what a load leaves besides the rows. The load takes one position of the
// log, after `position`.
void ApplyReplacement(const proto::TablesReplacedT& record, uint64_t position,
                      StateMachine& state) {
  state.sessions().Restore(*record.session);
  state.tables().last_load = {record.load->epoch, record.load->owner, record.failure};
  state.wal().SwitchTo(nullptr, position + 1);
}

absl::Status TablesReplaced() {
  return Refused("a client has replaced the tables by loading a checkpoint");
}

}  // namespace

PartitionSet::PartitionSet(const Runtime& runtime, const ServerOptions& options,
                           ServerFolder* folder, Cancellation& failure, std::function<void()> wake)
    : runtime_(runtime),
      options_(options),
      folder_(folder),
      failure_(failure),
      store_(runtime, options, folder, failure, std::move(wake)),
      by_thread_(ThreadCount(options)) {}

PartitionSet::~PartitionSet() {
  for (const uint32_t id : ids()) Find(id)->StopBackgroundWork();
  for (const uint32_t id : ids()) {
    if (Storage* storage = Find(id)->storage(); storage != nullptr && failure_.status().ok())
      storage->SealLog();
  }
}

Partition* PartitionSet::Find(uint32_t id) const {
  const auto& own = by_thread_[PartitionThreads::OwnerOf(id, by_thread_.size())];
  const auto found = own.find(id);
  return found != own.end() ? found->second.get() : nullptr;
}

void PartitionSet::Add(uint32_t id, std::unique_ptr<Partition> partition) {
  by_thread_[PartitionThreads::OwnerOf(id, by_thread_.size())][id] = std::move(partition);
}

std::unique_ptr<Partition> PartitionSet::Take(uint32_t id) {
  auto entry = by_thread_[PartitionThreads::OwnerOf(id, by_thread_.size())].extract(id);
  return entry.empty() ? nullptr : std::move(entry.mapped());
}

std::vector<uint32_t> PartitionSet::ids() const {
  std::vector<uint32_t> all;
  for (const auto& own : by_thread_) std::ranges::copy(std::views::keys(own), back_inserter(all));
  std::ranges::sort(all);
  return all;
}

bool PartitionSet::has_tables() const {
  return std::ranges::any_of(ids(),
                             [&](uint32_t id) { return Find(id)->state().tables().size() > 0; });
}

absl::Status PartitionSet::Adopt(absl::StatusOr<PartitionStore::Partitions> partitions) {
  PS_RETURN_IF_ERROR(partitions.status());
  for (auto& [id, partition] : *partitions) Add(id, std::move(partition));
  return absl::OkStatus();
}

absl::Status PartitionSet::Close(Ids ids, const absl::Status& reason) {
  for (const uint32_t id : ids) {
    Find(id)->state().AbandonRequests(reason);
    failure_.Check(store_.Close(Take(id)));
  }
  return failure_.status();
}

absl::Status PartitionSet::Recover() {
  const Seconds start = runtime_.clock.Now();
  PS_RETURN_IF_ERROR(store_.Prepare());
  const std::vector<uint32_t> stored = store_.stored();
  store_.ShareBudgetAmong(stored);
  uint64_t records = 0;
  // A power cut may have damaged a replica, which the others in its cluster then make again.
  const bool drops_damaged = store_.cluster() != 0 && options_.storage.replicas > 1;
  PS_RETURN_IF_ERROR(Adopt(store_.Open(stored, drops_damaged, records)));
  if (options_.storage.has_log()) PS_RETURN_IF_ERROR(folder_->RemoveUnused());
  if (store_.cluster() == 0) PS_RETURN_IF_ERROR(FinishCreatingTables());
  if (has_tables()) {
    uint64_t rows = 0;
    for (const uint32_t id : ids()) {
      for (const Table& table : Find(id)->state().tables().all()) rows += table.entry_counts().rows;
    }
    runtime_.log(absl::StrCat("recovered ", Counted(rows, "row"), " from ", folder_->path(), " in ",
                              FormatSeconds(runtime_.clock.Now() - start), ", replaying ",
                              Counted(records, "record")));
  }
  if (!options_.preload) return absl::OkStatus();
  const std::string& version = options_.preload->folder;
  if (has_tables() || store_.cluster() != 0) {
    runtime_.log(absl::StrCat("the recovered tables are kept, so ", version, " is not loaded"));
    return absl::OkStatus();
  }
  const absl::Status loaded = LoadAtStart(*options_.preload);
  is_preloaded_ = loaded.ok();
  // Its own code would be taken for a fault of the server's folder.
  return loaded.ok() ? loaded : Invalid("cannot load ", version, ": ", loaded.message());
}

absl::Status PartitionSet::FinishCreatingTables() {
  std::map<std::string, TableSpec> specs;
  for (const uint32_t id : ids()) {
    for (const Table& table : Find(id)->state().tables().all())
      specs.try_emplace(table.spec().name, table.spec());
  }
  for (const uint32_t id : ids()) {
    TableSet& tables = Find(id)->state().tables();
    if (tables.size() == specs.size()) continue;
    for (const auto& [name, spec] : specs) {
      if (!tables.Find(name).ok()) tables.Add(spec);
    }
    PS_RETURN_IF_ERROR(Find(id)->storage()->TakeSnapshot());
  }
  return absl::OkStatus();
}

// The servers cannot agree on a random epoch, so they use the version's id.
absl::Status PartitionSet::LoadAtStart(const Preload& preload) {
  PS_ASSIGN_OR_RETURN(const auto newest, CheckpointReader::Open(runtime_.files, preload.folder));
  const uint64_t id = newest.manifest().id;
  PS_ASSIGN_OR_RETURN(const auto checkpoint,
                      OpenCheckpoint(runtime_.files, options_, newest.folder(), id));
  PS_RETURN_IF_ERROR(CheckTableCount(options_, checkpoint.tables().size()));
  return CreateRange({.map_version = ShardMap::kVersion,
                      .server_index = preload.server_index,
                      .server_count = preload.server_count},
                     [&](uint32_t, StateMachine& state) {
                       state.tables().last_load = {id, checkpoint.folder()};
                       return state.checkpoints().Load(checkpoint);
                     });
}

absl::Status PartitionSet::CreateRange(const proto::OpenSessionT& placement,
                                       const PartitionStore::Fill& fill) {
  PS_ASSIGN_OR_RETURN(const ShardRange range, ShardsAt(placement));
  // The other sessions end, as they would route keys by the old placement.
  PS_RETURN_IF_ERROR(Close(ids(), Refused("another client lists the server at a different index")));
  std::vector<uint32_t> own(PartitionShards::CountIn(range));
  std::iota(own.begin(), own.end(), ShardMap::PartitionId(placement.server_index, 0));
  store_.Place(placement, /*cluster=*/0);
  store_.ShareBudgetAmong(own);
  return Adopt(store_.Create(own, fill));
}

absl::Status PartitionSet::Place(const proto::OpenSessionT& placement) {
  if (store_.placement() == placement) return absl::OkStatus();
  PS_RETURN_IF_ERROR(ShardsAt(placement).status());
  if (has_tables()) {
    return Refused("its tables were made when it was server ", store_.placement()->server_index,
                   " of ", store_.placement()->server_count,
                   ", but this client lists it as server ", placement.server_index, " of ",
                   placement.server_count, ". Give all clients one list of servers, in one order.");
  }
  PartitionStore::Fill fill;
  if (const std::vector<uint32_t> held = ids(); !held.empty()) {
    fill = [stored = *Find(held[0])->state().tables().Encode()](uint32_t, StateMachine& state) {
      return state.tables().Restore(stored);
    };
  }
  failure_.Check(CreateRange(placement, fill));
  return failure_.status();
}

absl::Status PartitionSet::JoinCluster(uint64_t cluster, uint32_t ranges, Ids ids,
                                       bool brings_tables) {
  if (store_.cluster() != 0) return absl::OkStatus();
  if (brings_tables) {
    if (store_.ranges().server_count != ranges) {
      return Refused("the cluster was created without the tables in this server's folder");
    }
    store_.Place(*store_.placement(), cluster);
  } else {
    for (const uint32_t id : this->ids()) {
      PS_RETURN_IF_ERROR(store_.Close(Take(id)));
      PS_RETURN_IF_ERROR(store_.Remove(id));
    }
    store_.Place({.map_version = ShardMap::kVersion, .server_count = ranges}, cluster);
  }
  store_.ShareBudgetAmong(ids);
  std::vector<uint32_t> lacking(ids.begin(), ids.end());
  std::erase_if(lacking, [&](uint32_t id) { return Find(id) != nullptr; });
  return Adopt(store_.Create(lacking, nullptr));
}

void PartitionSet::OpenSession(uint64_t client, Ids ids) const {
  // After a crash or a failover, only some may have the session.
  uint64_t session = 0;
  for (const uint32_t id : ids) {
    if (session == 0) session = Find(id)->state().sessions().IdOf(client);
  }
  const Sessions& first = Find(ids.front())->state().sessions();
  const bool is_full = session == 0 && first.size() >= options_.max_sessions;
  const uint64_t forgotten = is_full ? first.LeastRecentlyUsed() : 0;
  if (session == 0) session = UniqueId();
  for (const uint32_t id : ids) {
    StateMachine& state = Find(id)->state();
    if (is_full) state.CloseSession(forgotten);
    if (state.sessions().IdOf(client) == 0) state.OpenSession(client, session);
  }
}

absl::Status PartitionSet::CheckLoad(const proto::CheckLoadT& check,
                                     std::span<const ShardRange> shards) const {
  PS_ASSIGN_OR_RETURN(const auto checkpoint,
                      OpenCheckpoint(runtime_.files, options_, check.version, check.id));
  const auto go_on = [&](const Entry&) {
    return is_stopping_ ? absl::CancelledError("the server is stopping") : absl::OkStatus();
  };
  PS_RETURN_IF_ERROR(ForEachInParallel(shards.size(), options_.loading_threads, [&](size_t index) {
    for (size_t table = 0; table < checkpoint.tables().size(); ++table) {
      PS_RETURN_IF_ERROR(checkpoint.Read(table, shards[index], go_on));
    }
    return absl::OkStatus();
  }));
  return CheckTableCount(options_, checkpoint.tables().size());
}

absl::Status PartitionSet::Load(const SharedRequest& request, Ids ids,
                                std::map<uint32_t, proto::TablesReplacedT>& records) {
  const proto::LoadT& load = *request.operation().AsLoad();
  std::optional<CheckpointReader> checkpoint;
  if (!load.version.empty()) {
    PS_ASSIGN_OR_RETURN(checkpoint,
                        OpenCheckpoint(runtime_.files, options_, load.version, load.id));
  }
  std::map<uint32_t, std::pair<uint64_t, std::map<std::string, Traffic>>> inherited;
  for (const uint32_t id : ids) {
    StateMachine& state = Find(id)->state();
    state.AbandonRequests(TablesReplaced());
    inherited[id] = {state.wal().next_position(), state.tables().traffic};
    records[id].load = std::make_unique<proto::LoadT>(load);
    records[id].session =
        std::make_unique<proto::StoredSessionT>(state.sessions().EncodeOne(request.client()));
    // A change with no stored reply has succeeded.
    ++records[id].session->next_sequence;
  }
  const auto inherit = [&](uint32_t id, StateMachine& state) {
    ApplyReplacement(records.at(id), inherited.at(id).first, state);
    state.tables().traffic = inherited.at(id).second;
    return absl::OkStatus();
  };
  PS_RETURN_IF_ERROR(Close(ids, TablesReplaced()));

  std::atomic<bool> is_unreadable = false;
  absl::Status loaded = Adopt(store_.Create(ids, [&](uint32_t id, StateMachine& state) {
    absl::Status read = checkpoint ? state.checkpoints().Load(*checkpoint) : absl::OkStatus();
    if (read.ok()) return inherit(id, state);
    is_unreadable = true;
    return read;
  }));
  if (!is_unreadable) {
    failure_.Check(loaded);
  } else if (uint64_t replayed = 0; options_.storage.has_log()) {
    records.clear();
    failure_.Check(Adopt(store_.Open(ids, /*drops_damaged=*/false, replayed)));
  } else {
    for (proto::TablesReplacedT& record : records | std::views::values) {
      record.failure = absl::StrCat("its last load failed (", loaded.message(), ")");
      --record.session->next_sequence;
    }
    failure_.Check(Adopt(store_.Create(ids, inherit)));
  }
  return loaded;
}

absl::Status PartitionSet::LoadAsPrimaryDid(uint32_t id, const proto::TablesReplacedT& record) {
  const uint64_t position = Find(id)->state().wal().next_position();
  PS_RETURN_IF_ERROR(store_.Close(Take(id)));
  if (record.load == nullptr || record.session == nullptr) return Invalid("a load is malformed");
  std::optional<CheckpointReader> checkpoint;
  if (!record.load->version.empty() && record.failure.empty()) {
    PS_ASSIGN_OR_RETURN(checkpoint, OpenCheckpoint(runtime_.files, options_, record.load->version,
                                                   record.load->id));
  }
  return Adopt(store_.Create({&id, 1}, [&](uint32_t, StateMachine& state) {
    if (checkpoint) PS_RETURN_IF_ERROR(state.checkpoints().Load(*checkpoint));
    ApplyReplacement(record, position, state);
    return absl::OkStatus();
  }));
}

}  // namespace parashard
