#pragma once

#include <memory>
#include <vector>

#include "common/concurrency/executor.h"
#include "communicator/transport/calls/listener.h"
#include "proto/table_service_generated.h"
#include "server/follower/version_cache.h"
#include "server/inbox.h"

namespace parashard {

// A follower's table service. It answers reads from the version cache on a pool of threads, and
// refuses changes. It keeps no sessions: a session id encodes the shards that the client expects.
class ReadService final : public Service {
 public:
  ReadService(const Runtime& runtime, VersionCache& cache, ShardRange shards, int threads);

  void Handle(Request request) override;
  void Tick() override;

 private:
  absl::StatusOr<Message> Answer(const Request& request);
  absl::StatusOr<Message> Open(const proto::OpenSessionT& open) const;
  absl::StatusOr<VersionCache::Version> Find(uint64_t id);
  absl::StatusOr<Message> Describe(uint64_t session, const proto::DescribeT& describe);
  absl::StatusOr<Message> Pull(const proto::PullT& pull, const Request& request);
  absl::Status Attach(const proto::CreateTableT& create);
  void PublishMetrics();

  const Runtime& runtime_;
  VersionCache& cache_;
  const ShardRange shards_;
  Inbox inbox_;
  size_t next_reader_ = 0;       // Only for the network thread.
  Seconds next_publication_{0};  // Likewise.
  std::vector<std::unique_ptr<Executor>> readers_;
};

}  // namespace parashard
