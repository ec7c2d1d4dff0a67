#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "common/concurrency/executor.h"
#include "communicator/collective/group.h"
#include "communicator/collective/messaging/participants.h"

namespace parashard {

// A group whose tensors are in host memory. Each of its streams gets a thread on first use.
class HostGroup final : public Group {
 public:
  HostGroup(Mailboxes& mailboxes, const CollectiveTuning& tuning, uint32_t id,
            std::vector<uint32_t> ranks);
  // Waits for all its operations, so close the mailboxes first.
  ~HostGroup() override;

 private:
  struct Stream {
    std::vector<uint32_t> members;
    size_t self = 0;
    uint64_t operations = 0;
    std::unique_ptr<Executor> executor;
  };

  TaskPtr Launch(Operation operation) override;

  Mailboxes& mailboxes_;
  const CollectiveTuning tuning_;
  std::mutex mutex_;
  std::map<StreamId, Stream> streams_;
};

}  // namespace parashard
