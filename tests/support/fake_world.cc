#include "tests/support/fake_world.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace parashard {

struct FakeWorld::Port {
  template <typename Event>
  void Fire(Event event) {
    const std::lock_guard lock(running);
    if (!process.frozen) event(events);
  }

  uint64_t id;
  Process& process;
  std::string address;  // Its own if bound, or else its server's.
  bool is_bound;
  bool wants_ticks = false;
  bool wants_refusals = false;
  std::mutex running;
  SocketEvents events;
};

class FakeWorld::FakeSocket final : public Socket {
 public:
  FakeSocket(FakeWorld& world, std::shared_ptr<Port> port)
      : world_(world), port_(std::move(port)) {}
  ~FakeSocket() override {
    FakeSocket::Stop();
    const std::lock_guard lock(world_.mutex_);
    world_.ports_.erase(port_->id);
  }

  void Start(SocketEvents events) override {
    port_->wants_ticks = events.on_tick != nullptr;
    port_->wants_refusals = events.on_unreachable != nullptr;
    port_->events = std::move(events);
    const std::lock_guard lock(world_.mutex_);
    world_.ports_[port_->id] = port_;
    if (port_->is_bound) world_.addresses_[port_->address] = {&port_->process, port_->id};
  }
  void Stop() override {
    const std::lock_guard lock(port_->running);
    port_->events = {};
  }
  void Send(Frames frames) override { world_.Send(*port_, std::move(frames)); }

 private:
  FakeWorld& world_;
  const std::shared_ptr<Port> port_;
};

class FakeWorld::FakeTimer final : public Timer {
 public:
  FakeTimer(FakeWorld& world, Process& process, std::function<void()> on_tick)
      : socket_(world, world.AddPort(process, {}, false)) {
    socket_.Start({.on_tick = std::move(on_tick)});
  }

 private:
  FakeSocket socket_;
};

FakeWorld::Process::Process(FakeWorld& world, Timeouts timeouts)
    : runtime{*this, world.clock_, files, timeouts,
              [&world](std::string_view line) {
                const std::lock_guard lock(world.mutex_);
                world.log_.emplace_back(line);
                world.changed_.notify_all();
              }},
      world_(world) {}

absl::StatusOr<BoundSocket> FakeWorld::Process::Bind(const Endpoint& endpoint) {
  return BoundSocket{std::make_unique<FakeSocket>(world_, world_.AddPort(*this, endpoint, true)),
                     endpoint};
}

absl::StatusOr<std::unique_ptr<Socket>> FakeWorld::Process::Connect(const Endpoint& endpoint,
                                                                    const LocalAddress&) {
  return std::make_unique<FakeSocket>(world_, world_.AddPort(*this, endpoint, false));
}

std::unique_ptr<Timer> FakeWorld::Process::StartTimer(std::function<void()> on_tick) {
  return std::make_unique<FakeTimer>(world_, *this, std::move(on_tick));
}

FakeWorld::FakeWorld(Faults faults, Stepping stepping) : faults_(faults), random_(faults.seed) {
  if (stepping == Stepping::kManual) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

FakeWorld::Process& FakeWorld::NewProcess() {
  const std::lock_guard lock(mutex_);
  return processes_.emplace_back(*this, timeouts);
}

void FakeWorld::Cut(const Process& from, const Process& to) {
  const std::lock_guard lock(mutex_);
  cuts_.emplace(&from, &to);
}

void FakeWorld::Heal() {
  const std::lock_guard lock(mutex_);
  cuts_.clear();
}

std::vector<std::string> FakeWorld::log() {
  const std::lock_guard lock(mutex_);
  return log_;
}

void FakeWorld::AwaitLog(std::string_view text) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return std::ranges::any_of(
        log_, [&](const std::string& line) { return line.find(text) != line.npos; });
  });
}

void FakeWorld::Elapse(Seconds time) {
  std::unique_lock lock(mutex_);
  const Seconds end = clock_.Now() + time;
  changed_.wait(lock, [&] { return clock_.Now() >= end; });
}

std::shared_ptr<FakeWorld::Port> FakeWorld::AddPort(Process& process, const Endpoint& endpoint,
                                                    bool is_bound) {
  const std::lock_guard lock(mutex_);
  return std::make_shared<Port>(next_port_++, process, endpoint.ToString(), is_bound);
}

void FakeWorld::Send(const Port& from, Frames frames) {
  if (from.process.frozen) return;
  const std::lock_guard lock(mutex_);
  uint64_t to = 0;
  if (from.is_bound) {
    to = frames[0].As<uint64_t>()[0];
    frames.erase(frames.begin());
  } else {
    if (const auto bound = addresses_.find(from.address); bound != addresses_.end())
      to = bound->second.second;
    frames.insert(frames.begin(), Buffer::CopyOf<uint64_t>({&from.id, 1}));
  }
  ++messages_sent_;
  for (const Buffer& frame : frames) bytes_sent_ += frame.size();
  if (!cuts_.empty() && ports_.contains(to) &&
      cuts_.contains({&from.process, &ports_[to]->process}))
    return;
  const auto strikes = [&](double chance) {
    const bool struck = random_.Uniform() < chance;
    faults_injected_ += struck ? 1 : 0;
    return struck;
  };
  for (int copies = strikes(faults_.repeat) ? 2 : 1; copies > 0; --copies) {
    if (strikes(faults_.drop)) continue;
    const Seconds delay(strikes(faults_.delay) ? random_.Uniform() : 0);
    in_flight_.emplace(clock_.Now() + delay,
                       Delivery{to, copies > 1 ? frames : std::exchange(frames, {})});
  }
  changed_.notify_all();
}

bool FakeWorld::IsDue() const {
  return !in_flight_.empty() && in_flight_.begin()->first <= clock_.Now();
}

void FakeWorld::Deliver(std::unique_lock<std::mutex>& lock) {
  Delivery delivery = std::move(in_flight_.extract(in_flight_.begin()).mapped());
  const auto found = ports_.find(delivery.to);
  if (found == ports_.end()) return;
  const std::shared_ptr<Port> port = found->second;
  if (port->process.frozen && port->process.keeps_messages)
    return kept_[&port->process].push_back(std::move(delivery));
  lock.unlock();
  // As late as ZeroMQ might, so that a sender that reuses its memory too soon is found out.
  for (Buffer& frame : delivery.frames) frame = Buffer::CopyOf(frame.view());
  port->Fire([&](const SocketEvents& events) {
    if (events.on_message) events.on_message(std::move(delivery.frames));
  });
  lock.lock();
}

void FakeWorld::Tick(std::unique_lock<std::mutex>& lock) {
  clock_.Advance(Seconds(0.1));
  changed_.notify_all();
  for (const Process& process : processes_) {
    if (process.frozen || !kept_.contains(&process)) continue;
    for (Delivery& delivery : kept_.at(&process))
      in_flight_.emplace(clock_.Now(), std::move(delivery));
    kept_.erase(&process);
  }
  std::vector<std::pair<std::shared_ptr<Port>, bool>> ports;
  ports.reserve(ports_.size());
  for (const auto& [id, port] : ports_) {
    if (!port->wants_ticks && !port->wants_refusals) continue;
    const auto bound = port->wants_refusals ? addresses_.find(port->address) : addresses_.end();
    ports.emplace_back(port, bound != addresses_.end() && !ports_.contains(bound->second.second) &&
                                 bound->second.first->is_machine_up);
  }
  lock.unlock();
  for (const auto& [port, is_refused] : ports) {
    port->Fire([&](const SocketEvents& events) {
      if (is_refused && events.on_unreachable) events.on_unreachable();
      if (events.on_tick) events.on_tick();
    });
  }
  lock.lock();
}

bool FakeWorld::has_due_message() {
  const std::lock_guard lock(mutex_);
  return IsDue();
}

void FakeWorld::Step() {
  std::unique_lock lock(mutex_);
  IsDue() ? Deliver(lock) : Tick(lock);
}

void FakeWorld::Run(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kRealTick(1);
  auto next_tick = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (changed_.wait_until(lock, next_tick, [&] { return IsDue(); })) {
      Deliver(lock);
    } else {
      next_tick = std::chrono::steady_clock::now() + kRealTick;
      Tick(lock);
    }
  }
}

}  // namespace parashard
