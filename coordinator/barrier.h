#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "communicator/transport/calls/responder.h"
#include "proto/store_generated.h"

namespace parashard {

// The sum of arrays of doubles, added in the order given. They must be of one size.
Buffer SumOfDoubles(const Frames& arrays);

// The place where a job's trainers meet, again and again. Not thread-safe.
class Barrier {
 public:
  explicit Barrier(uint32_t trainer_count) : trainer_count_(trainer_count) {}

  // Once the last has come, calls `on_end` and then answers everyone. Fails, without answering, if
  // the trainers disagree on what the meeting is for.
  absl::Status Arrive(uint32_t rank, const proto::MeetT& meet, Buffer value,
                      const Responder& responder, const std::function<void()>& on_end);

  // Answers those who wait with `error`.
  void Disband(const absl::Status& error);

  // What the open meeting is for, if anyone waits.
  std::optional<std::string> open_label() const;
  // Who waits there for whom, in words.
  std::optional<std::string> DescribeWait() const;

  // The meetings that have ended. Those who wait in the open one will ask again.
  void Encode(proto::KeptJobT& kept) const;
  void Restore(const proto::KeptJobT& kept);

 private:
  struct Arrival {
    Buffer value;
    Responder responder;
  };

  std::string WaitingForAbsent() const;

  const uint32_t trainer_count_;
  proto::MeetT open_;  // Its number counts the meetings that have ended.
  std::map<uint32_t, Arrival> arrivals_;
  Message last_result_;  // For a trainer whose reply was lost.
};

}  // namespace parashard
