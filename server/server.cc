#include "server/server.h"

#include <optional>
#include <utility>

#include "common/io/url.h"
#include "common/random.h"
#include "coordinator/election/fixed_leader.h"
#include "coordinator/job_policy.h"
#include "server/coordinator_host.h"
#include "server/grace_period.h"
#include "server/table_service.h"

namespace parashard {

namespace {

absl::StatusOr<Member> DescribeSelf(const ServerOptions& options, const Endpoint& bound,
                                    ServerFolder* folder) {
  const ClusterOptions& cluster = *options.cluster;
  Member self{.incarnation = {UniqueId()},
              .endpoint = cluster.address.value_or(bound),
              .machine = cluster.machine,
              .has_log = options.storage.has_log(),
              .job = cluster.job,
              .server_list = cluster.server_list};
  if (self.endpoint.port == 0) self.endpoint.port = bound.port;
  if (!self.has_log) return self;
  PS_ASSIGN_OR_RETURN(const uint64_t run, folder->CountRun());
  // A log that is synced loses nothing when the machine restarts.
  const bool is_synced = options.storage.effective_durability() == Durability::kFsync;
  self.incarnation = {folder->lineage(), run, is_synced ? 0 : cluster.boot};
  return self;
}

}  // namespace

struct Server::Parts {
  ~Parts() {
    if (listener != nullptr) listener->Stop();
  }

  bool has_log = false;
  bool is_in_cluster = false;
  Cancellation failure;
  std::unique_ptr<ServerFolder> folder;
  std::unique_ptr<Listener> listener;
  std::optional<Cancellation::Subscription> tell_clients;
  std::optional<JobPolicy> jobs;
  std::optional<Coordinator> coordinator;
  std::optional<CoordinatorHost> cluster_coordinator;
  std::optional<TableService> tables;
  std::optional<GracePeriod> grace;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Runtime& runtime,
                                                      const Endpoint& endpoint,
                                                      const ServerOptions& options) {
  const StorageSettings& storage = options.storage;
  if (storage.has_log() && storage.dir.empty()) return Invalid("a server's log needs a folder");
  if (IsUrl(storage.dir)) return Invalid("a server's folder must be local, not ", storage.dir);
  auto parts = std::make_unique<Parts>();
  PS_ASSIGN_OR_RETURN(parts->listener, Listener::Bind(runtime, endpoint));
  if (!storage.dir.empty()) {
    PS_ASSIGN_OR_RETURN(parts->folder,
                        ServerFolder::Open(runtime.files, storage.dir, storage.has_log()));
  }
  Listener& listener = *parts->listener;
  listener.EnableFlowControl(options.credit_window_bytes > 0 ? options.credit_window_bytes
                                                             : CreditWindowBytes(options.budget()),
                             options.new_executor());
  parts->has_log = storage.has_log();
  parts->is_in_cluster = options.cluster.has_value();
  parts->tell_clients.emplace(parts->failure,
                              [&](const absl::Status& why) { listener.SetFailed(why); });

  JobPolicy::Options jobs{.expects_host = options.is_job_member};
  if (storage.has_log()) {
    const bool sync = storage.effective_durability() == Durability::kFsync;
    jobs.write_state = [&self = *parts, sync](const Buffer& state) {
      absl::Status written = self.folder->WriteJob(state, sync);
      self.failure.Check(written);
      return written;
    };
  }
  parts->jobs.emplace(runtime, listener.liveness(), std::move(jobs));
  parts->coordinator.emplace(*parts->jobs, options.new_executor());
  parts->tables.emplace(runtime, listener, options, parts->folder.get(), parts->failure);
  const uint64_t lineage = storage.has_log() ? parts->folder->lineage() : 0;
  std::map<proto::Service, Service*> services = {
      {proto::Service::Tables, &*parts->tables},
      {proto::Service::Coordinator, &*parts->coordinator}};
  std::shared_ptr<Election> election;
  Member self;
  if (options.cluster) {
    PS_ASSIGN_OR_RETURN(self, DescribeSelf(options, listener.endpoint(), parts->folder.get()));
    election = options.cluster->election;
    if (election == nullptr) {
      election =
          FixedLeader(self.endpoint,
                      storage.has_log() ? NewFileStore(runtime.files, storage.dir + "/coordinator-")
                                        : NewMemoryStore());
    }
    services[proto::Service::Replication] = &parts->tables->BecomeMember(self, election);
    parts->cluster_coordinator.emplace(runtime, election, listener.liveness(),
                                       options.new_executor);
    parts->cluster_coordinator->AddTo(services);
  }
  listener.StartHeartbeats(lineage);
  if (options.on_listening) options.on_listening(lineage);
  PS_RETURN_IF_ERROR(parts->tables->Recover());
  if (storage.has_log()) parts->jobs->Restore(parts->folder->ReadJob());
  // A member of a cluster says itself when it is ready.
  listener.Serve(std::move(services), options.cluster ? Health::kStarting : Health::kReady);
  if (election != nullptr) election->Campaign(self.endpoint);
  if (options.termination != nullptr)
    parts->grace.emplace(runtime, *options.termination, listener.liveness(), *parts->jobs);
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() = default;

void Server::Drain() {
  Listener& listener = *parts_->listener;
  listener.Drain();
  // A cluster's clients hear of it from the map, which changes as soon as the process is gone.
  if ((parts_->has_log || parts_->is_in_cluster) && parts_->failure.status().ok()) return;
  listener.SetFailed(absl::UnavailableError("it was stopped, and has no log to come back from"));
  listener.Linger();
}

const Endpoint& Server::endpoint() const { return parts_->listener->endpoint(); }

const Cancellation& Server::failure() const { return parts_->failure; }

}  // namespace parashard
