#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/member_group.h"

namespace parashard {

// Lets a job outlive its trainers, by generations as in PyTorch's elastic rendezvous. When a
// trainer is lost, leaves or is to be added, the job's group is dissolved. The trainers that remain
// join again, and form the next generation together with those that are new.
//
// It acts only while some trainer is alive, or was when a newcomer began to wait. A job that has
// lost them all fails like any other. Its own state need not be stored, as the trainers that wait
// resend their Join. Not thread-safe.
class ElasticRendezvous {
 public:
  // The trainers of a generation, by client.
  using Trainers = std::map<uint64_t, proto::JoinT>;

  explicit ElasticRendezvous(const GroupContext& context) : context_(context) {}

  // Whether `join` is for a later generation of `job`, so that Admit must answer it. It has waited
  // `since` then.
  bool Takes(const MemberGroup& job, uint64_t client, const proto::JoinT& join,
             Seconds since) const;
  // As GroupPolicy::Admit, but it never adds a member. Review does.
  std::optional<absl::Status> Admit(MemberGroup& job, uint64_t client, const proto::JoinT& join,
                                    Seconds since);

  // Dissolves `job` if it can go on after this Leave. Gives whether it does, so that the answer
  // must be Regrouping.
  bool BeforeLeave(MemberGroup& job, uint64_t client, const proto::LeaveT& leave) const;

  // Call in each step, before Admit. Dissolves or ends `job` as time passes. Gives the next
  // generation, with its ranks and size, once that is complete, and otherwise none.
  Trainers Review(MemberGroup& job);

  // Why a trainer's Join is not yet answered, or "" if it is not waiting here.
  std::string DescribeWait(const MemberGroup& job, uint64_t client) const;

 private:
  Seconds SilenceOf(const MemberGroup& job, const GroupMember& trainer) const;
  bool IsAlive(const MemberGroup& job, const GroupMember& trainer) const;
  bool IsLost(const MemberGroup& job, const GroupMember& trainer) const;
  bool IsLateReplacement(const MemberGroup& job, const proto::JoinT& join) const;
  Trainers Advance(MemberGroup& job, const Trainers& waiting) const;
  void DissolveIfOneIsLost(MemberGroup& job, const Trainers& waiting) const;
  // One for each id that is free.
  Trainers Choose(const MemberGroup& job, const Trainers& waiting) const;
  void EndIfOverdue(MemberGroup& job, const Trainers& waiting) const;

  const GroupContext& context_;
  Trainers waiting_;          // Those that Admit has seen since the last review.
  bool has_waiting_ = false;  // At the last review.
};

}  // namespace parashard
