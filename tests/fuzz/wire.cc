#include "tests/fuzz/wire.h"

#include <algorithm>
#include <utility>

#include "absl/log/absl_check.h"

namespace parashard {

class Wire::End final : public Socket {
 public:
  explicit End(Wire& wire) : wire_(wire) { wire_.ends_.push_back(this); }
  ~End() override {
    End::Stop();
    std::erase(wire_.ends_, this);
  }

  void Start(SocketEvents events) override { events_ = std::move(events); }
  void Stop() override {
    ABSL_CHECK(!is_firing_) << "a socket was stopped from one of its own events";
    events_ = {};
  }
  void Send(Frames frames) override { wire_.sent.push_back(std::move(frames)); }
  void Wake() override { is_nudged = true; }

  bool is_sender_local() const override { return wire_.is_local; }
  bool ReadSender(uint64_t address, const Buffer& into) override {
    constexpr uint64_t kReadableBytes = 1 << 20;
    if (!wire_.is_local || address > kReadableBytes || into.size() > kReadableBytes - address)
      return false;
    std::ranges::fill(into.As<char>(), 0);
    return true;
  }

  template <typename Event, typename... Arguments>
  void Fire(Event SocketEvents::* event, Arguments... arguments) {
    is_firing_ = true;
    if (events_.*event) (events_.*event)(std::move(arguments)...);
    is_firing_ = false;
  }

  bool is_nudged = false;

 private:
  Wire& wire_;
  SocketEvents events_;
  bool is_firing_ = false;
};

class Wire::Ticker final : public Timer {
 public:
  Ticker(Wire& wire, std::function<void()> on_tick)
      : wire_(wire), own_(wire.timers_.insert(wire.timers_.end(), std::move(on_tick))) {}
  ~Ticker() override { wire_.timers_.erase(own_); }

 private:
  Wire& wire_;
  const std::list<std::function<void()>>::iterator own_;
};

Wire::Wire()
    : runtime{*this,
              clock,
              files,
              {.peer = Seconds(10), .start = Seconds(20), .resend = Seconds(2)},
              [](std::string_view) {}} {}

absl::StatusOr<BoundSocket> Wire::Bind(const Endpoint& endpoint) {
  return BoundSocket{std::make_unique<End>(*this), endpoint};
}

absl::StatusOr<std::unique_ptr<Socket>> Wire::Connect(const Endpoint&, const LocalAddress&) {
  return std::make_unique<End>(*this);
}

std::unique_ptr<Timer> Wire::StartTimer(std::function<void()> on_tick) {
  return std::make_unique<Ticker>(*this, std::move(on_tick));
}

void Wire::Deliver(Frames frames, bool to_oldest) {
  (to_oldest ? ends_.front() : ends_.back())->Fire(&SocketEvents::on_message, std::move(frames));
}

void Wire::Pass(int ticks) {
  for (; ticks > 0; --ticks) {
    clock.Advance(runtime.timeouts.heartbeat());
    for (End* end : ends_) end->Fire(&SocketEvents::on_tick);
    for (const auto& on_tick : timers_) on_tick();
  }
}

bool Wire::Wake() {
  const auto nudged = std::ranges::find_if(ends_, &End::is_nudged);
  if (nudged == ends_.end()) return false;
  (*nudged)->is_nudged = false;
  (*nudged)->Fire(&SocketEvents::on_wake);
  return true;
}

Frames FramesOf(const Step& step) {
  Frames frames;
  for (const std::string& frame : step.frames) frames.push_back(Buffer::CopyOf(frame));
  return frames;
}

}  // namespace parashard
