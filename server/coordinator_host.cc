#include "server/coordinator_host.h"

#include <utility>

#include "checkpoint/format.h"
#include "coordinator/coordinator.h"
#include "coordinator/job_policy.h"
#include "coordinator/placement/placement_service.h"

namespace parashard {
namespace {

constexpr char kJobKey[] = "job";

class FileStore final : public CoordinatorStore {
 public:
  FileStore(FileSystem& files, std::string prefix) : files_(files), prefix_(std::move(prefix)) {}

  absl::StatusOr<Buffer> Read(const std::string& key) override {
    absl::StatusOr<Buffer> value = ReadChecksummedFile(files_, prefix_ + key, kMagic);
    return absl::IsNotFound(value.status()) ? Buffer() : value;
  }

  absl::Status Write(const std::string& key, const Buffer& value) override {
    const absl::Status written =
        files_.ReplaceFile(prefix_ + key, ChecksummedFile(kMagic, value.view()));
    // A full disk may get room again.
    return written.ok() ? written : absl::UnavailableError(written.message());
  }

 private:
  static constexpr std::string_view kMagic = "PSHDCORD";

  FileSystem& files_;
  const std::string prefix_;
};

}  // namespace

std::shared_ptr<CoordinatorStore> NewFileStore(FileSystem& files, std::string prefix) {
  return std::make_shared<FileStore>(files, std::move(prefix));
}

struct CoordinatorHost::Term {
  Term(CoordinatorHost& host, const std::shared_ptr<CoordinatorStore>& store, const Buffer& job)
      : store(store),
        placement(host.runtime_, store, host.new_executor_()),
        policy(host.runtime_, host.liveness_,
               {.write_state =
                    [store, &election = *host.election_](const Buffer& state) {
                      // Waiting for a store that is known to be away would hold up every barrier.
                      const std::string outage = election.outage();
                      return outage.empty() ? store->Write(kJobKey, state)
                                            : absl::UnavailableError(outage);
                    }}),
        jobs(policy, host.new_executor_()) {
    policy.Restore(job);
  }

  Service& operator[](proto::Service service) {
    return service == proto::Service::Placement ? static_cast<Service&>(placement) : jobs;
  }

  const std::shared_ptr<CoordinatorStore> store;
  PlacementService placement;
  JobPolicy policy;
  Coordinator jobs;
};

CoordinatorHost::CoordinatorHost(const Runtime& runtime, std::shared_ptr<Election> election,
                                 const Liveness& liveness, ExecutorFactory new_executor)
    : runtime_(runtime),
      election_(std::move(election)),
      liveness_(liveness),
      new_executor_(std::move(new_executor)),
      executor_(new_executor_()) {
  // An embedded coordinator leads from the start, and should miss no request.
  FollowElection();
}

CoordinatorHost::~CoordinatorHost() { executor_->Stop(); }

void CoordinatorHost::AddTo(std::map<proto::Service, Service*>& services) {
  services[proto::Service::Placement] = &placement_;
  services[proto::Service::ElectedCoordinator] = &jobs_;
}

void CoordinatorHost::FollowElection() {
  std::unique_ptr<Term> next;
  if (const std::shared_ptr<CoordinatorStore> store = election_->term()) {
    const absl::StatusOr<Buffer> job = store->Read(kJobKey);
    // A job whose state is damaged is lost, but the map must be served all the same.
    if (!absl::IsUnavailable(job.status()))
      next = std::make_unique<Term>(*this, store, job.value_or(Buffer()));
  }
  const std::lock_guard lock(mutex_);
  term_.swap(next);
}

void CoordinatorHost::Forwarder::Handle(Request request) {
  const std::lock_guard lock(host_.mutex_);
  if (host_.term_ != nullptr) (*host_.term_)[service_].Handle(std::move(request));
}

void CoordinatorHost::Forwarder::Tick() {
  const std::shared_ptr<CoordinatorStore> store = host_.election_->term();
  const std::lock_guard lock(host_.mutex_);
  if (host_.term_ != nullptr) (*host_.term_)[service_].Tick();
  if (store == (host_.term_ != nullptr ? host_.term_->store : nullptr)) return;
  if (host_.is_following_.exchange(true)) return;
  host_.executor_->Post([&host = host_] {
    host.FollowElection();
    host.is_following_ = false;
  });
}

}  // namespace parashard
