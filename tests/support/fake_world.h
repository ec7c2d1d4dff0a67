#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <vector>

#include "common/random.h"
#include "communicator/transport/runtime.h"
#include "tests/support/fakes.h"
#include "tests/support/faulty_files.h"

namespace parashard {

// The chance of each fault for each message.
struct Faults {
  double drop = 0;
  double repeat = 0;
  double delay = 0;
  uint64_t seed = 0;
};

// A simulated cluster with fault injection: processes on an in-memory network, with a clock that
// runs about a hundred times as fast as the real one. One thread delivers all messages and moves
// the clock, so however busy the machine is, only a frozen process misses its heartbeats.
class FakeWorld {
 public:
  class Process final : public Network {
   public:
    Process(FakeWorld& world, Timeouts timeouts);

    absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) override;
    absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                    const LocalAddress&) override;
    std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) override;
    Network& Encrypted() override { return *this; }

    // While frozen, it sends nothing, hears nothing and gets no ticks.
    std::atomic<bool> frozen{false};
    // Whether the messages that come while it is frozen wait for it, as they do after SIGSTOP.
    std::atomic<bool> keeps_messages{false};
    // While its machine is up, a connection to an address that it no longer binds is refused.
    std::atomic<bool> is_machine_up{true};
    FaultyFiles files;
    Runtime runtime;

   private:
    FakeWorld& world_;
  };

  enum class Stepping { kOwnThread, kManual };

  explicit FakeWorld(Faults faults = {}, Stepping stepping = Stepping::kOwnThread);

  // For a world that is stepped manually: delivers a message if one is due, or else moves the
  // clock.
  void Step();
  bool has_due_message();

  Process& NewProcess();

  // Loses all messages in that one direction, until Heal.
  void Cut(const Process& from, const Process& to);
  void Heal();

  const Clock& clock() const { return clock_; }
  std::vector<std::string> log();
  // What has been sent so far.
  uint64_t messages_sent() const { return messages_sent_; }
  uint64_t bytes_sent() const { return bytes_sent_; }

  // Waits until some process has logged a line that holds `text`.
  void AwaitLog(std::string_view text);
  // Waits until the world's clock has moved on by `time`.
  void Elapse(Seconds time);

  uint64_t faults_injected() const { return faults_injected_; }

  // For processes that are yet to be made.
  Timeouts timeouts{.peer = Seconds(30), .start = Seconds(1e9), .resend = Seconds(0.5)};

 private:
  class FakeSocket;
  class FakeTimer;
  struct Port;
  struct Delivery {
    uint64_t to;
    Frames frames;
  };

  std::shared_ptr<Port> AddPort(Process& process, const Endpoint& endpoint, bool is_bound);
  void Send(const Port& from, Frames frames);
  // These three need the mutex, and the last two let go of it for a while.
  bool IsDue() const;
  void Deliver(std::unique_lock<std::mutex>& lock);
  void Tick(std::unique_lock<std::mutex>& lock);
  void Run(const std::stop_token& stop);

  const Faults faults_;
  ManualClock clock_;
  std::atomic<uint64_t> faults_injected_{0};

  std::atomic<uint64_t> messages_sent_{0};
  std::atomic<uint64_t> bytes_sent_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
  Random random_;
  std::deque<Process> processes_;
  uint64_t next_port_ = 1;
  std::map<uint64_t, std::shared_ptr<Port>> ports_;
  // Who has bound each address last, and the port if it is still open.
  std::unordered_map<std::string, std::pair<Process*, uint64_t>> addresses_;
  std::set<std::pair<const Process*, const Process*>> cuts_;
  std::multimap<Seconds, Delivery> in_flight_;
  std::map<const Process*, std::vector<Delivery>> kept_;
  std::vector<std::string> log_;
  std::jthread thread_;
};

}  // namespace parashard
