#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "communicator/transport/calls/responder.h"
#include "communicator/transport/timeouts.h"
#include "proto/store_generated.h"

namespace parashard {

struct Member {
  std::string name() const;
  bool is_host() const { return joined.is_server && joined.rank == 0; }

  proto::JoinT joined;
  // Whether it joined before the store's server was restarted.
  bool is_restored = false;
  // Nothing if it is restored and has not been heard from since.
  std::optional<Seconds> last_heard;
  bool has_left = false;
  std::optional<Responder> watcher;
  uint64_t report_round = 0;
  Buffer report;
};

// Who belongs to a job, and who is missing. Not thread-safe.
struct Roster {
  // Fails unless `join` is for a job like this one.
  absl::Status CheckSameJob(const proto::JoinT& join) const;
  // The member in the place that `join` asks for, or the end.
  std::map<uint64_t, Member>::iterator FindPlace(const proto::JoinT& join);

  // Whether server 0 has joined since it was last started.
  bool has_host() const;
  std::vector<uint32_t> MissingTrainers() const;

  // The complaint about a member that has been silent for too long, or a trainer that never came.
  std::optional<std::string> FindLoss(Seconds now, const Timeouts& timeouts) const;

  // Whether each trainer that has not left has been heard from after `time`.
  bool HeardAllTrainersAfter(Seconds time) const;
  // Whether a restored trainer has let several heartbeats pass unheard, and so is probably of a run
  // that died together with the server.
  bool SeemsAbandoned(Seconds now, const Timeouts& timeouts) const;

  proto::JoinT first;                  // What later members must agree with.
  Seconds started;                     // Or restored.
  std::map<uint64_t, Member> members;  // By client.
};

// "2 servers and 1 trainer".
std::string DescribeSize(const proto::JoinT& join);

}  // namespace parashard
