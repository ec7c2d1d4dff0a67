#include "server/partition/gathered_reply.h"

#include <utility>

#include "communicator/client/merged_replies.h"
#include "communicator/client/operations.h"

namespace parashard {

void GatheredReply::Answer(size_t slot, absl::StatusOr<Message> answer) {
  std::unique_lock lock(mutex_);
  if (missing_ == 0) return;
  // The other partitions may be waiting for the very request that the client must send elsewhere.
  if (IsMisrouted(answer.status())) {
    missing_ = 0;
    lock.unlock();
    return responder_.Reply(answer);
  }
  answers_[slot] = std::move(answer);
  if (--missing_ > 0) return;
  lock.unlock();
  responder_.Reply(Merge());
}

absl::StatusOr<Message> GatheredReply::Merge() const {
  Message merged;
  Frames headers;
  for (const absl::StatusOr<Message>& answer : answers_) {
    PS_RETURN_IF_ERROR(answer.status());
    merged.arrays.insert(merged.arrays.end(), answer->arrays.begin(), answer->arrays.end());
    if (answer->header.size() > 0) headers.push_back(answer->header);
  }
  PS_ASSIGN_OR_RETURN(merged.header, MergeHeaders(headers));
  return merged;
}

void PartitionResponder::Reply(absl::StatusOr<Message> answer) const {
  if (gate_ == nullptr) return whole_->Answer(slot_, std::move(answer));
  gate_->AfterCommit([whole = whole_, slot = slot_, answer = std::move(answer)](bool is_committed) {
    whole->Answer(slot, is_committed ? answer : Misrouted());
  });
}

}  // namespace parashard
