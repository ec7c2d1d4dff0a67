#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "communicator/cluster/meeting.h"
#include "communicator/transport/listener.h"
#include "proto/store_generated.h"

namespace parashard {

// The rendezvous store: knows who belongs to a job, lets its trainers meet, and ends it for
// everyone when a member fails, falls silent or never comes. It serves one job at a time.
class Store final : public Service {
 public:
  Store(const Timeouts& timeouts, const Presence& presence)
      : timeouts_(timeouts), presence_(presence) {}

  void Handle(Request request) override;
  void Tick() override;

 private:
  struct Member {
    std::string name() const;
    bool is_host() const { return joined.is_server && joined.rank == 0; }

    proto::JoinT joined;
    bool has_left = false;
    std::optional<Responder> watcher;
    uint64_t report_round = 0;
    Buffer report;
  };

  struct Job {
    proto::JoinT first;  // What later members must agree with.
    Seconds started;
    MeetingPoint meetings;
    std::map<uint64_t, Member> members;  // By client.
    std::optional<absl::Status> outcome;
    // The server that hosts this store must be the last to go.
    std::optional<Responder> leaving_host;
  };

  absl::Status Admit(uint64_t client, const proto::JoinT& join);
  absl::Status CheckFits(const proto::JoinT& join) const;
  void Serve(Member& member, const proto::StoreOperationUnion& operation, const Request& request);
  Message Report(Member& member, uint64_t round, const Buffer& values);
  void Leave(Member& member, const std::string& failure, const Responder& responder);
  std::optional<absl::Status> Judge() const;
  void Review();
  void End(const absl::Status& outcome);
  std::vector<uint32_t> MissingTrainers() const;

  const Timeouts timeouts_;
  const Presence& presence_;
  std::optional<Job> job_;
};

}  // namespace parashard
