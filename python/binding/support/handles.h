#pragma once

#include <unistd.h>

#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/future.h"
#include "communicator/transport/host.h"
#include "python/binding/support/interpreter.h"

namespace parashard::python {

// A handle by which a Python object shares a C++ object. A forked child lacks the threads that such
// objects depend on, so there the object can be neither used nor destroyed. All methods need the
// GIL.
template <typename T>
class ForkGuarded {
 public:
  explicit ForkGuarded(std::shared_ptr<T> object) : object_(std::move(object)) {}
  ForkGuarded(ForkGuarded&&) noexcept = default;
  ~ForkGuarded() {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): it is leaked on purpose.
    if (is_inherited()) new std::shared_ptr<T>(std::move(object_));
  }

  std::shared_ptr<T> Get() const {
    if (is_inherited()) Raise(Refused("this belongs to the process that this one was forked from"));
    if (object_ == nullptr) Raise(Refused("this process has left its job"));
    return object_;
  }

  // Null if there is nothing to destroy.
  std::shared_ptr<T> Take() { return is_inherited() ? nullptr : std::move(object_); }

 private:
  bool is_inherited() const { return pid_ != getpid(); }

  std::shared_ptr<T> object_;
  pid_t pid_ = getpid();
};

// A ForkGuarded whose object may block in its destructor, and so is destroyed without the GIL.
template <typename T>
class Closable : public ForkGuarded<T> {
 public:
  using ForkGuarded<T>::ForkGuarded;
  Closable(Closable&&) noexcept = default;
  ~Closable() { Close(); }

  // Runs `body(object, interrupt)` as Blocking does.
  template <typename Body>
  auto Use(Body body) const {
    return Blocking([&, object = this->Get()](const Interrupt& interrupt) mutable {
      const std::shared_ptr<T> held = std::move(object);
      return body(*held, interrupt);
    });
  }

  void Close() {
    std::shared_ptr<T> object = this->Take();
    if (object == nullptr) return;
    const WithoutGil released;
    object.reset();
  }
};

// Runs `body()` on a thread of its own, and returns its result. An interrupt cancels
// `cancellation`, and `body` must then return.
template <typename Body>
auto RunCancellable(Cancellation& cancellation, const Interrupt& interrupt, Body body) {
  const Future<decltype(body())> result;
  const std::jthread runner([&] { result.Set(body()); });
  return result.Wait([&] {
    cancellation.Check(interrupt());
    return absl::OkStatus();
  });
}

// A handle of a networked object, such as a client, that owns the Host which the object runs on.
// Python's threads may use and close it concurrently: Close calls `kAbort`, which ends their waits.
template <typename T, void (T::*kAbort)()>
class Hosted {
 public:
  // `start(runtime, interrupt)` creates the object.
  template <typename Start>
  explicit Hosted(Start start) : state_(Open(start)) {}
  Hosted(Hosted&&) noexcept = default;
  ~Hosted() { Close(); }

  // Runs `body(object, interrupt)` as Blocking does.
  template <typename Body>
  auto Use(Body body) const {
    return Blocking([&, state = state_.Get()](const Interrupt& interrupt) mutable {
      // The last user destroys the object, which must not happen under the GIL.
      const std::shared_ptr<State> held = std::move(state);
      return body(*held->object, interrupt);
    });
  }

  // The same for a `body(object)` whose waits cannot be interrupted. It runs on a thread of its
  // own, and goes on there after an interrupt, so it must own all that it uses.
  template <typename Body>
  auto UseDetached(Body body) const {
    using Result = decltype(body(std::declval<T&>()));
    const Future<Result> result;
    std::thread([object = Share(), body = std::move(body), result]() mutable {
      Result value = body(*object);
      object.reset();
      result.Set(std::move(value));
    }).detach();
    return Blocking([&](const Interrupt& interrupt) { return result.Wait(interrupt); });
  }

  // Keeps the object and its host alive. The last copy must not be destroyed under the GIL.
  std::shared_ptr<T> Share() const { return {state_.Get(), &object()}; }

  // For what does not block. The reference lasts while the GIL is held.
  T& object() const { return *state_.Get()->object; }
  const Runtime& runtime() const { return state_.Get()->host->runtime(); }

  void Close() {
    std::shared_ptr<State> state = state_.Take();
    if (state == nullptr) return;
    const WithoutGil released;
    (state->object.get()->*kAbort)();
    // The process may exit next, so this thread should be the one that closes the connections.
    for (int tries = 1000; tries > 0 && state.use_count() > 1; --tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    state.reset();
  }

 private:
  struct State {
    std::unique_ptr<Host> host;
    std::unique_ptr<T> object;
  };

  template <typename Start>
  static std::shared_ptr<State> Open(Start start) {
    auto state = std::make_shared<State>(Unwrap(Host::Start()));
    try {
      Blocking([&](const Interrupt& interrupt) -> absl::Status {
        PS_ASSIGN_OR_RETURN(state->object, start(state->host->runtime(), interrupt));
        return absl::OkStatus();
      });
    } catch (...) {
      const WithoutGil released;
      state.reset();
      throw;
    }
    return state;
  }

  ForkGuarded<State> state_;
};

}  // namespace parashard::python
