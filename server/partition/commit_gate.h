#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "common/clock.h"

namespace parashard {

// Holds back a primary's answers, to reads and changes alike, until every replica has all records
// that they may reflect, and only lets them go while the primary has its lease. So no client hears
// of anything that a failover could undo, or that a new primary has since changed. Thread-safe.
class CommitGate {
 public:
  // Gets false if the answer is refused.
  using Callback = std::function<void(bool is_committed)>;

  // The log's records so far are those below `end`.
  CommitGate(const Clock& clock, uint64_t end) : clock_(clock), end_(end) {}

  // Call before the next record's change takes effect.
  void ReservePosition();

  // Runs `callback` once: now, or later on the thread that releases or refuses it.
  void AfterCommit(Callback callback);

  // All backups have the records below `position`, and will not take over before `lease_end`.
  void Commit(uint64_t position, Seconds lease_end);
  // The primary's own log is durable below `position`.
  void MarkDurable(uint64_t position);

  // Refuses the answers that it holds. Close also refuses all later ones.
  void RefuseWaiting();
  void Close();

 private:
  // Lets go of the mutex, and then of the answers that are due.
  void ReleaseDue(std::unique_lock<std::mutex> lock);

  const Clock& clock_;
  std::mutex mutex_;
  uint64_t end_;
  uint64_t committed_ = 0;
  uint64_t durable_ = 0;
  Seconds lease_end_{0};
  bool is_closed_ = false;
  std::deque<std::pair<uint64_t, Callback>> waiting_;
};

}  // namespace parashard
