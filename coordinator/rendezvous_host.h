#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/concurrency/future.h"
#include "communicator/transport/calls/listener.h"
#include "proto/rendezvous_generated.h"

namespace parashard {

// Where a fixed number of peers find each other, and then meet in numbered rounds. It is run by
// one of them, and takes ordered channels.
class RendezvousHost final : public Service {
 public:
  // All members must agree with the noun, job and size of `own`, which is that of the host's guest.
  RendezvousHost(const Timeouts& timeouts, const Liveness& presence, proto::EnterT own);

  void Handle(Request request) override;
  void Tick() override;

  // Ready once all members have quit or died, so that the host's going would surprise no one.
  const Future<absl::Status>& deserted() const { return deserted_; }

 private:
  struct Member {
    proto::EnterT entered;
    Buffer value;
    Responder responder;
    bool is_gone = false;
  };

  struct Round {
    std::string label;
    std::map<uint32_t, Buffer> values;
    std::vector<Responder> waiting;
    std::optional<absl::StatusOr<Message>> outcome;
  };

  void Enter(const proto::EnterT& enter, Request request);
  absl::Status CheckFits(const proto::EnterT& enter) const;
  void Seat();
  void Gather(const Member& member, const proto::GatherT& gather, Request request);
  void Lose(uint64_t client, const absl::Status& reason);
  void Fail(const absl::Status& reason);
  static void End(Round& round, absl::StatusOr<Message> outcome);
  void SayWaiting();
  std::string Name(const proto::EnterT& entered) const;
  std::string Latecomers() const;

  const Timeouts timeouts_;
  const Liveness& presence_;
  const proto::EnterT own_;
  std::map<uint64_t, Member> members_;  // By client.
  std::vector<uint64_t> arrivals_;
  bool is_complete_ = false;
  absl::Status failure_;
  std::map<uint64_t, Round> rounds_;
  Seconds waiting_since_{0};
  Seconds next_notice_;
  Future<absl::Status> deserted_;
};

}  // namespace parashard
