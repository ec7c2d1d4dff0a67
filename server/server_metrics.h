#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "communicator/transport/runtime.h"
#include "server/partition/partition.h"
#include "server/wal/server_folder.h"

namespace parashard {

// Publishes a server's metrics of its tables, steps and folder. In each round, every thread reads
// its own partitions. A background thread then measures the folder, and publishes. Thread-safe.
class ServerMetrics {
 public:
  class Round : public std::enable_shared_from_this<Round> {
   public:
    Round(ServerMetrics& owner, size_t threads) : owner_(owner), threads_left_(threads) {}

    // Call from the partition's thread. Of a backup, only the memory counts.
    void Add(uint32_t id, Partition& partition, bool is_primary);
    void FinishThread();

   private:
    friend class ServerMetrics;

    struct Figures {
      proto::TableReplyT tables;
      std::vector<std::string> waits;
      uint64_t disk_lookups;
      bool is_primary;
      uint64_t clients;
      uint64_t largest_lead;
      double last_save_time;
    };

    ServerMetrics& owner_;
    std::atomic<size_t> threads_left_;
    std::mutex mutex_;
    std::map<uint32_t, Figures> partitions_;  // By id.
  };

  // `folder` may be null.
  ServerMetrics(const Runtime& runtime, const ServerOptions& options, const ServerFolder* folder)
      : runtime_(runtime),
        budget_(options.budget()),
        folder_(folder),
        publisher_(options.new_executor()) {}

  // Gives null while some thread has not finished the round before.
  std::shared_ptr<Round> BeginRound(size_t threads);

 private:
  void Publish(Round& round);
  void AddFolder(CollectedMetrics& collected);

  const Runtime& runtime_;
  const uint64_t budget_;
  const ServerFolder* const folder_;
  std::atomic<bool> has_round_{false};
  std::atomic<bool> is_publishing_{false};
  // Only for the publisher's thread.
  ServerFolder::Usage usage_;
  Seconds next_measurement_{0};
  double last_save_time_ = 0;
  const std::unique_ptr<Executor> publisher_;
};

}  // namespace parashard
