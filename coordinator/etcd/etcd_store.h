#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "coordinator/election/election.h"
#include "coordinator/etcd/etcd_client.h"

namespace parashard {

// A term's fencing token: the leader key, as the term's election created it.
struct EtcdFence {
  bool Matches(const std::optional<EtcdEntry>& entry) const {
    return entry && entry->create_revision == create_revision && entry->lease == lease;
  }

  std::string key;
  int64_t create_revision = 0;
  int64_t lease = 0;  // Revisions alone can repeat in an etcd that was wiped or restored.
};

// The coordinator's state in etcd, during one term. Under the job's prefix it has these keys:
//
//   state/KEY                 the head: "ID COUNT\n", and then the value if COUNT is 0
//   pieces/LENGTH:KEY/ID/N    the COUNT pieces of a value that is too large for one request
//
// Each write draws a new ID, and LENGTH is that of KEY. The transaction that replaces a head also
// deletes the pieces of all other IDs.
//
// Each transaction is a compare-and-swap on the fence and on the head's revision. A request that
// is delayed past a later write, or past the term, therefore changes nothing.
//
// Reads fail with Aborted after the term, as writes do.
class EtcdStore final : public CoordinatorStore {
 public:
  static constexpr size_t kLargestValue = 16 << 20;

  EtcdStore(std::shared_ptr<EtcdClient> client, EtcdFence fence);

  absl::StatusOr<Buffer> Read(const std::string& key) override;
  absl::Status Write(const std::string& key, const Buffer& value) override;

  // Makes the calls in progress, and all later ones, fail with Aborted.
  void End() { ended_.request_stop(); }
  bool has_ended() const { return ended_.stop_requested(); }

  const EtcdFence& fence() const { return fence_; }

 private:
  struct Key {
    std::string head;
    std::string pieces;  // The prefix of all its pieces.
    std::mutex mutex;    // Held during a whole read or write.
    // The head's last known revision. If it is out of date, the next transaction corrects it.
    int64_t revision = 0;
  };

  Key& Find(const std::string& name);

  // Commits `transaction` if the term lasts and `key` has its known revision. If only the revision
  // differs, it learns the new one, and gives a failed outcome whose first read is the head.
  absl::StatusOr<EtcdOutcome> Commit(Key& key, EtcdTransaction transaction);

  // These give nothing, or false, if the head's revision was not the known one.
  absl::StatusOr<std::optional<Buffer>> TryRead(Key& key);
  absl::StatusOr<bool> TryWrite(Key& key, const std::string& id, const Buffer& value);

  const std::shared_ptr<EtcdClient> client_;
  const EtcdFence fence_;
  std::stop_source ended_;

  std::mutex keys_mutex_;
  std::map<std::string, Key> keys_;
};

}  // namespace parashard
