#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "communicator/client/server_source.h"
#include "communicator/client/session.h"

namespace parashard {

// A client's sessions with all ranges of shards, and the requests that fan out to all of them. With
// a list of servers, range N is server N. Connects on first use. Thread-safe.
class Servers {
 public:
  using Replies = std::vector<proto::TableReplyT>;

  Servers(const Runtime& runtime, ServerSource source, size_t window_bytes,
          Cancellation& cancellation);
  ~Servers();

  // Lets the servers forget this client. Takes a short time, even if they are gone.
  void Close();

  // Waits for all servers, and watches them from then on.
  absl::Status Connect();

  // Connects, and gives the epoch of the servers' tables: which load they stem from, or 0. Fails if
  // a load was cut short, and reached only some.
  absl::StatusOr<uint64_t> Epoch();

  // Each of these waits for every server even if one fails, so that none is still at work on
  // return. They do not check the epoch.
  absl::StatusOr<Replies> ReadAll(const proto::TableRequestT& request,
                                  const Interrupt& interrupt = nullptr);
  absl::StatusOr<Replies> ChangeAll(const proto::TableRequestT& request, const Frames& arrays = {});

  // NotifyAll for a request that needs no session, and is safe to repeat. Works even if the client
  // is cancelled.
  void TellAll(proto::TableRequestT request);

  // Replaces all tables with those of a version, whose manifest has `id`, or with none if `version`
  // is empty. Every server first checks its share; if one objects, nothing changes. Other clients
  // are refused from then on. `owner` is for Describe to tell.
  absl::Status Load(const std::string& version, uint64_t id, const std::string& owner);

  // Prepares for another client's Load, which closes this one's sessions. The next use connects
  // again, and must come after that load. No call may be under way.
  void ExpectLoad();

  // Hold this while sending one change to several servers. No ChangeAll then falls in between, so a
  // save has all of it or none.
  [[nodiscard]] std::shared_lock<std::shared_mutex> KeepTogether() {
    return std::shared_lock(order_);
  }

  // Known once it has connected.
  bool are_followers() const { return follower_count_ > 0; }
  bool is_cancelled() const { return !cancellation_.status().ok(); }
  const Runtime& runtime() const { return runtime_; }
  // These are known once it has connected, as a cluster's map decides them.
  bool is_cluster() const { return router_ != nullptr; }
  // The list, or the servers that the cluster has up at present.
  std::vector<Endpoint> endpoints() const;
  size_t size() const { return sessions_.size(); }
  ShardMap map() const { return {static_cast<uint32_t>(size())}; }
  Session& operator[](size_t server) const { return *sessions_[server]; }

 private:
  // These two need the mutex. Open gives the coordinator that a server has named, if one has.
  absl::StatusOr<std::string> Open();
  absl::Status JoinCluster();
  absl::StatusOr<Replies> CallAll(const proto::TableRequestT& request, const Frames& arrays,
                                  bool is_change, const Interrupt& interrupt);

  const Runtime& runtime_;
  ServerSource source_;
  const size_t window_bytes_;
  Cancellation& cancellation_;
  std::shared_mutex order_;
  std::mutex mutex_;
  std::optional<absl::Status> connected_;
  std::atomic<bool> is_open_{false};
  std::atomic<size_t> follower_count_{0};
  std::vector<std::optional<uint64_t>> epochs_;
  std::vector<std::unique_ptr<Session>> sessions_;
  std::unique_ptr<Router> router_;
};

}  // namespace parashard
