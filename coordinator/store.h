#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "communicator/transport/calls/listener.h"
#include "coordinator/barrier.h"
#include "coordinator/roster.h"

namespace parashard {

// The rendezvous store: knows who belongs to a job, lets its trainers meet, and ends it for
// everyone when a member fails, falls silent or never comes. It serves one job at a time.
class Store final : public Service {
 public:
  // Takes what Restore needs, whenever that changes and before anyone is told of the change.
  using Keeper = std::function<void(const Buffer&)>;

  Store(const Runtime& runtime, const Liveness& presence, Keeper keep = nullptr)
      : timeouts_(runtime.timeouts),
        metrics_(runtime.metrics),
        presence_(presence),
        keep_(std::move(keep)) {}

  // Carries on with the job of the server's last run. Call before the first request.
  void Restore(const Buffer& kept);

  // Says that the store's own server will join, so that a job that has ended by then is kept for
  // it. Call before the first request.
  void ExpectHost() { expects_host_ = true; }

  // Whether a trainer that has got SIGTERM still needs this server for its last save. Thread-safe.
  bool HasSavers() const;

  void Handle(Request request) override;
  void Tick() override;

 private:
  struct Job {
    Roster roster;
    Barrier meetings;
    std::optional<absl::Status> outcome;
    // The server that hosts this store must be the last to go.
    std::optional<Responder> leaving_host;
  };

  // A process for which the job has no place. It waits until it is clear whether the job is alive.
  struct Applicant {
    proto::JoinT join;
    Seconds since;
    Responder responder;
  };

  // Gives nothing while that is not clear.
  std::optional<absl::Status> Admit(uint64_t client, const proto::JoinT& join, Seconds since);
  absl::Status CheckFits(const proto::JoinT& join);
  // Starts the job of `join`, with those of the old one's members that belong in it.
  void StartJob(const proto::JoinT& join);
  void NoteSaving(uint64_t client, bool is_over);
  void Serve(Member& member, const proto::StoreOperationUnion& operation, const Request& request);
  Message Report(Member& member, uint64_t round, const Buffer& values);
  void Leave(Member& member, const std::string& failure, const Responder& responder);
  std::optional<absl::Status> Judge() const;
  void Review();
  void End(const absl::Status& outcome);
  void Keep() const;
  void PublishWaits();

  const Timeouts timeouts_;
  const std::shared_ptr<Metrics> metrics_;
  const Liveness& presence_;
  const Keeper keep_;
  bool expects_host_ = false;
  std::optional<Job> job_;
  std::map<uint64_t, Applicant> applicants_;  // By client.
  Seconds next_report_{0};
  mutable std::mutex savers_mutex_;
  std::set<uint64_t> savers_;  // Their clients.
};

}  // namespace parashard
