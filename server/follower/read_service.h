#pragma once

#include <memory>
#include <vector>

#include "common/concurrency/executor.h"
#include "communicator/transport/calls/listener.h"
#include "proto/table_service_generated.h"
#include "server/follower/version_cache.h"
#include "server/inbox.h"

namespace parashard {

// Answers a table client's reads from a shelf, and refuses its changes. It keeps no sessions: a
// session's id says which shards its client expects here.
class ReadService final : public Service {
 public:
  ReadService(const Runtime& runtime, VersionCache& shelf, ShardRange shards, int threads);

  void Handle(Request request) override;
  void Tick() override;

 private:
  absl::StatusOr<Message> Answer(const Request& request);
  absl::StatusOr<Message> Open(const proto::OpenSessionT& open) const;
  absl::StatusOr<VersionCache::Version> Find(uint64_t id);
  absl::StatusOr<Message> Describe(uint64_t session, const proto::DescribeT& describe);
  absl::StatusOr<Message> Pull(const proto::PullT& pull, const Request& request);
  absl::Status Attach(const proto::CreateTableT& create);
  void Report();

  const Runtime& runtime_;
  VersionCache& shelf_;
  const ShardRange shards_;
  Inbox inbox_;
  size_t turn_ = 0;         // The network's thread only.
  Seconds next_report_{0};  // Likewise.
  std::vector<std::unique_ptr<Executor>> readers_;
};

}  // namespace parashard
