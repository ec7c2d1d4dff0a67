#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "coordinator/coordinator.h"
#include "coordinator/elastic_rendezvous.h"

namespace parashard {

// The coordinator's policy on a table server. It runs one parameter-server job at a time, whose
// members are the servers and trainers. The first process to join defines the job. A process that
// does not fit is refused once the running job has shown itself alive, and starts a new job if that
// one is dead. An elastic job outlives its trainers: see ElasticRendezvous.
//
// The job's failures have the code Aborted.
class JobPolicy final : public GroupPolicy {
 public:
  // Stores a JobState, replacing the last one.
  using StateWriter = std::function<absl::Status(const Buffer&)>;

  struct Options {
    // Null if the job need not outlast a restart of this server.
    StateWriter write_state;
    // This server will join as a member, so a job that ends before then is kept for it to hear of.
    bool expects_host = false;
  };

  JobPolicy(const Runtime& runtime, const Liveness& liveness, Options options)
      : GroupPolicy(runtime, liveness), options_(std::move(options)) {}

  // Resumes the job that `write_state` last stored, unless the bytes are empty or invalid. Call
  // before the first request.
  void Restore(const Buffer& bytes);

  // Whether a trainer that has got SIGTERM still needs this server for its last save. Thread-safe.
  bool HasSavers() const;

  std::optional<absl::Status> Admit(uint64_t client, const proto::JoinT& join,
                                    Seconds since) override;
  std::string DescribeWait(uint64_t client) const override;
  void Leave(MemberGroup& group, uint64_t client, const proto::LeaveT& leave,
             const Responder& responder) override;
  void AfterReview() override;
  absl::Status Commit() override;
  absl::StatusOr<Message> Answer(const proto::CoordinatorOperationUnion& operation,
                                 const Request& request) override;

 private:
  struct Report {
    uint64_t round;
    Buffer values;
  };

  // Replaces the job with that of `join`. Members of the old job that fit the new one stay.
  void StartJob(const proto::JoinT& join);
  // Replaces the job's trainers. Its servers stay.
  void StartGeneration(const ElasticRendezvous::Trainers& trainers);
  absl::Status ClaimRank(const proto::JoinT& join);
  // Whether a trainer that has not left was last heard at `time` or earlier, or never.
  bool HasTrainerUnheardSince(Seconds time);
  // Whether `join` starts a job in place of one that has only trainers, all of them silent.
  bool IsRunAgainBy(const proto::JoinT& join);
  bool HasHost();
  MemberGroup& job() { return groups_.at(0); }

  const Options options_;
  ElasticRendezvous rendezvous_{context_};
  std::map<uint64_t, Report> reports_;  // By client.
  Seconds next_metrics_{0};
  mutable std::mutex savers_mutex_;
  std::set<uint64_t> savers_;  // Their clients.
};

}  // namespace parashard
