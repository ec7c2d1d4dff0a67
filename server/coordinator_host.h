#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "communicator/transport/calls/listener.h"
#include "coordinator/election/election.h"

namespace parashard {

// The store of an embedded coordinator: a file for each key, whose path is `prefix` and the key.
std::shared_ptr<CoordinatorStore> NewFileStore(FileSystem& files, std::string prefix);

// Runs a cluster's coordinator, with its map and its job, whenever this process is the leader.
// Meanwhile it ignores requests, whose callers look for the leader. Thread-safe.
class CoordinatorHost {
 public:
  // `liveness` is that of the listener, which must be stopped before this is destroyed.
  CoordinatorHost(const Runtime& runtime, std::shared_ptr<Election> election,
                  const Liveness& liveness, ExecutorFactory new_executor);
  ~CoordinatorHost();

  // Adds its services to those of a listener.
  void AddTo(std::map<proto::Service, Service*>& services);

 private:
  struct Term;

  // Passes one service's events on to the present term.
  class Forwarder final : public Service {
   public:
    Forwarder(CoordinatorHost& host, proto::Service service) : host_(host), service_(service) {}
    void Handle(Request request) override;
    void Tick() override;

   private:
    CoordinatorHost& host_;
    const proto::Service service_;
  };

  // Begins or ends a term if the election says so. That may wait for the store.
  void FollowElection();

  const Runtime& runtime_;
  const std::shared_ptr<Election> election_;
  const Liveness& liveness_;
  const ExecutorFactory new_executor_;
  Forwarder placement_{*this, proto::Service::Placement};
  Forwarder jobs_{*this, proto::Service::ElectedCoordinator};
  std::atomic<bool> is_following_{false};
  std::mutex mutex_;
  std::unique_ptr<Term> term_;
  const std::unique_ptr<Executor> executor_;
};

}  // namespace parashard
