#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "communicator/rpc/call_window.h"
#include "communicator/rpc/ip_config.h"

namespace parashard {

// A client of ServiceServers: one member of a group, connected to all the servers of an ip_config.
// Each request is handled exactly once, or at most once if it fails. Arguments must not change
// until their request has ended. Thread-safe.
class ServiceClient {
 public:
  struct Outgoing {
    int64_t server_id;
    int64_t service;
    Frames arguments;
    // For Send: a reply that has no frames is dropped.
    bool is_one_way = false;
  };

  struct Reply {
    uint32_t server_id;
    int64_t service;
    absl::StatusOr<Frames> result;
    bool is_one_way = false;
  };

  // Waits for the servers, but not for the group's other clients.
  static absl::StatusOr<std::unique_ptr<ServiceClient>> Connect(
      const Runtime& runtime, const IpConfig& config, int64_t group_id = 0,
      const Interrupt& interrupt = nullptr);

  // Tells the servers that this client has gone. To have its requests handled first, call Flush.
  ~ServiceClient();

  // Picks one of a machine's servers, round-robin.
  absl::StatusOr<uint32_t> PickServer(int64_t machine_id);

  // Waits only while 256 MiB of requests to that server are in flight. The reply goes to Receive.
  absl::Status Send(Outgoing request, const Interrupt& interrupt = nullptr);

  // The oldest reply to a Send, or nothing once the time-out has passed.
  absl::StatusOr<std::optional<Reply>> Receive(const CallOptions& options = {});

  // Sends all at once, and gives their replies in the same order. The time-out is for them all.
  absl::StatusOr<std::vector<Reply>> Call(std::vector<Outgoing> requests,
                                          const CallOptions& options = {});

  // Waits until all requests so far have ended.
  absl::Status Flush(const Interrupt& interrupt = nullptr);

  // Waits until each client of the group has flushed and come here.
  absl::Status Barrier(const Interrupt& interrupt = nullptr);

  // Flushes, and leaves by ending all the servers.
  absl::Status StopServers(const Interrupt& interrupt = nullptr);

  // Fails all requests and waits, now and later.
  void Abort();

  // From 0, in the order in which the group's clients came.
  uint32_t id() const { return id_; }
  uint32_t group_size() const { return group_size_; }

  // Not part of the API:

  // Takes the oldest reply to a one-way request, and leaves the other replies.
  std::optional<Reply> TakeOneWayReply();

  // Whether a Send has neither ended without a reply nor been received.
  bool expects_reply() const;

 private:
  struct Server {
    SendWindow window{kCallWindowBytes};
    std::unique_ptr<Channel> channel;
    std::atomic<uint32_t> picks{0};  // PickServer's counter, in a machine's first server.
  };

  ServiceClient(const Runtime& runtime, const IpConfig& config);
  absl::Status Join(int64_t group_id, const Interrupt& interrupt);
  absl::StatusOr<uint64_t> Start(Outgoing request, const CallOptions& options,
                                 std::function<void(Reply)> on_reply);

  const Runtime runtime_;
  const IpConfig config_;
  uint32_t id_ = 0;
  uint32_t group_size_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Reply> inbox_;
  size_t sends_in_flight_ = 0;
  bool is_aborted_ = false;
  std::atomic<bool> has_left_{false};
  std::deque<Server> servers_;
};

// Ends all the servers of `config`, which must be running, for a process that is not their client.
absl::Status StopServers(const Runtime& runtime, const IpConfig& config,
                         const Interrupt& interrupt = nullptr);

}  // namespace parashard
