#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/replication/context.h"

namespace parashard {

// Sends the files of a snapshot to a learner, a piece at a time, and removes their folder when it
// is destroyed. The snapshot goes by way of files so that a slow network does not prolong its
// copy-on-write, and so that spilled rows travel as RocksDB wrote them. Thread-safe.
class CopySender : public std::enable_shared_from_this<CopySender> {
 public:
  CopySender(const ReplicationContext& context, std::shared_ptr<Channel> channel,
             const Incarnation& learner, uint32_t partition, uint64_t learner_since,
             std::string folder);
  ~CopySender();

  // The callback for WriteSnapshot, which starts the sending.
  std::function<void(absl::StatusOr<proto::SnapshotT>)> WhenWritten();

  // Gives the outcome once the learner has restored the partition, or the copy has failed. Call it
  // often, as it also repeats a piece that the learner was not ready for.
  std::optional<absl::Status> Poll();

  // Lets go of the channel. Call this before letting go of the sender.
  void Cancel();

 private:
  void PostNext();
  // On the copier's thread.
  absl::Status SendNext();
  void OnReply(const absl::Status& status, uint64_t bytes, bool ends_file);

  const ReplicationContext& context_;
  const Incarnation learner_;
  const uint32_t partition_;
  const uint64_t learner_since_;
  const std::string folder_;

  std::mutex mutex_;
  std::shared_ptr<Channel> channel_;  // Null once cancelled.
  uint64_t call_ = 0;
  std::optional<absl::Status> outcome_;
  bool must_repeat_ = false;
  // These are for one step at a time.
  Buffer manifest_;
  std::deque<std::string> files_;  // Those that are not wholly sent.
  uint64_t offset_ = 0;            // In the first of them.
  uint64_t pieces_ = 0;
};

}  // namespace parashard
