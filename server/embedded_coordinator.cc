#include "server/embedded_coordinator.h"

#include <map>

#include "coordinator/election/fixed_leader.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<EmbeddedCoordinator>> EmbeddedCoordinator::Start(
    const Runtime& runtime, const StorageSettings& storage, uint32_t server_count) {
  std::shared_ptr<CoordinatorStore> store = NewMemoryStore();
  if (storage.has_log()) {
    const std::string folder = absl::StrCat(storage.dir, "/coordinator-of-", server_count);
    PS_RETURN_IF_ERROR(runtime.files.CreateFolder(folder).status());
    // The map outlasts a run, as the servers' folders do, but its job does not.
    PS_RETURN_IF_ERROR(runtime.files.Remove(folder + "/job"));
    store = NewFileStore(runtime.files, folder + "/");
  }
  auto coordinator = std::make_unique<EmbeddedCoordinator>();
  PS_ASSIGN_OR_RETURN(coordinator->listener_, Listener::Bind(runtime, {"127.0.0.1", 0}));
  Listener& listener = *coordinator->listener_;
  coordinator->host_.emplace(runtime, FixedLeader(listener.endpoint(), store), listener.liveness(),
                             NewThreadExecutor);
  std::map<proto::Service, Service*> services;
  coordinator->host_->AddTo(services);
  listener.Start(services);
  return coordinator;
}

EmbeddedCoordinator::~EmbeddedCoordinator() {
  if (listener_ != nullptr) listener_->Stop();
}

}  // namespace parashard
