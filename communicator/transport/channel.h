#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "communicator/transport/message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// Calls one server. A call is sent again until it is answered, so the server may get it more
// than once. The channel connects on first use, and from then on watches the server with
// heartbeats. It waits for a server that has a log to be restarted, and then carries on. Once it
// has failed, all calls fail. Thread-safe.
class Channel {
 public:
  // Runs once, on any thread, and must not block.
  using ReplyCallback = std::function<void(absl::StatusOr<Message>)>;
  using FailureCallback = std::function<void(const absl::Status&)>;

  // `name` stands for the server in errors, as in "server 2".
  // `on_restart` runs when the server is back with its state, and must not block.
  Channel(const Runtime& runtime, std::string_view name, Endpoint endpoint,
          FailureCallback on_failure = nullptr, std::function<void()> on_restart = nullptr);
  // Calls in flight fail.
  ~Channel();

  // With no `deadline`, waits for as long as the server lives.
  void Call(proto::Service service, const Message& request, ReplyCallback on_reply,
            std::optional<Seconds> deadline = std::nullopt);

  absl::StatusOr<Message> CallAndWait(proto::Service service, const Message& request,
                                      std::optional<Seconds> deadline = std::nullopt);

  // Fails the calls in flight and all later ones with `reason`.
  void Abort(const absl::Status& reason);

  // The name and the address, as in "server 2 (10.0.0.3:6000)".
  const std::string& peer() const { return peer_; }

 private:
  struct PendingCall {
    Frames frames;
    ReplyCallback on_reply;
    Seconds resend_at;
    Seconds resend_interval;
    Seconds sent_at;
    std::optional<Seconds> deadline;
  };

  absl::Status Open();
  // Gives whether the server has been restarted.
  absl::StatusOr<bool> OnPong(const proto::EnvelopeT& pong);
  absl::Status OpenCalls(const proto::EnvelopeT& pong);
  void OnMessage(Frames frames);
  void OnTick();
  absl::Status CheckSilence();
  void Ping();
  void SendPending();
  void Fail(const absl::Status& reason, bool notify);
  absl::Status Error(absl::StatusCode code, std::string_view what) const;

  const Runtime& runtime_;
  const Endpoint endpoint_;
  const std::string peer_;
  const FailureCallback on_failure_;
  const std::function<void()> on_restart_;
  const uint64_t id_;

  std::mutex mutex_;
  absl::Status failure_;
  AwakeTime time_;
  Seconds last_heard_{0};
  Seconds next_ping_{0};
  Seconds next_notice_;
  uint64_t instance_ = 0;  // 0 until the server has been ready.
  std::set<uint64_t> past_instances_;
  uint64_t lineage_ = 0;
  std::string last_words_;  // Why the server said that it had failed.
  uint64_t next_call_ = 1;
  std::map<uint64_t, PendingCall> pending_;
  // Heartbeats have their own connection, so that they never queue behind a large frame.
  std::unique_ptr<Socket> heartbeats_;
  std::unique_ptr<Socket> calls_;
};

}  // namespace parashard
