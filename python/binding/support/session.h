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

// Shares an object of the core with the Python object that stands for it. A forked child has none
// of the threads that such objects depend on, so there it can be neither used nor destroyed. All
// methods need the GIL.
template <typename T>
class Unforked {
 public:
  explicit Unforked(std::shared_ptr<T> object) : object_(std::move(object)) {}
  Unforked(Unforked&&) noexcept = default;
  ~Unforked() {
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

// An Unforked whose end may take a while, and so happens without the GIL.
template <typename T>
class Closable : public Unforked<T> {
 public:
  using Unforked<T>::Unforked;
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

// Gives `body()`, which runs on a thread of its own. An interrupt cancels `cancellation`, upon
// which that must return.
template <typename Body>
auto RunCancellable(Cancellation& cancellation, const Interrupt& interrupt, Body body) {
  const Future<decltype(body())> result;
  const std::jthread runner([&] { result.Set(body()); });
  return result.Wait([&] {
    cancellation.Check(interrupt());
    return absl::OkStatus();
  });
}

// A part of a job, with a host of its own. Python's threads may use and close it at once.
template <typename Part, void (Part::*kAbort)()>
class Session {
 public:
  // `start(runtime, interrupt)` gives the part.
  template <typename Start>
  explicit Session(Start start) : state_(Open(start)) {}
  Session(Session&&) noexcept = default;
  ~Session() { Close(); }

  // Runs `body(part, interrupt)` as Blocking does.
  template <typename Body>
  auto Use(Body body) const {
    return Blocking([&, state = state_.Get()](const Interrupt& interrupt) mutable {
      // The last user ends the part, which must not happen under the GIL.
      const std::shared_ptr<State> held = std::move(state);
      return body(*held->part, interrupt);
    });
  }

  // The same for a `body(part)` whose waits cannot be interrupted. It runs on a thread of its own,
  // and goes on there after an interrupt, so it must own all that it uses.
  template <typename Body>
  auto UseAside(Body body) const {
    using Result = decltype(body(std::declval<Part&>()));
    const Future<Result> result;
    std::thread([part = Share(), body = std::move(body), result]() mutable {
      Result value = body(*part);
      part.reset();
      result.Set(std::move(value));
    }).detach();
    return Blocking([&](const Interrupt& interrupt) { return result.Wait(interrupt); });
  }

  // Keeps the part and its host. The last copy must not go under the GIL.
  std::shared_ptr<Part> Share() const { return {state_.Get(), &part()}; }

  // For what does not block. The reference lasts while the GIL is held.
  Part& part() const { return *state_.Get()->part; }
  const Runtime& runtime() const { return state_.Get()->host->runtime(); }

  void Close() {
    std::shared_ptr<State> state = state_.Take();
    if (state == nullptr) return;
    const WithoutGil released;
    (state->part.get()->*kAbort)();
    // The process may exit next, so this thread should be the one that says goodbye.
    for (int patience = 1000; patience > 0 && state.use_count() > 1; --patience) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    state.reset();
  }

 private:
  struct State {
    std::unique_ptr<Host> host;
    std::unique_ptr<Part> part;
  };

  template <typename Start>
  static std::shared_ptr<State> Open(Start start) {
    auto state = std::make_shared<State>(Unwrap(Host::Start()));
    try {
      Blocking([&](const Interrupt& interrupt) -> absl::Status {
        PS_ASSIGN_OR_RETURN(state->part, start(state->host->runtime(), interrupt));
        return absl::OkStatus();
      });
    } catch (...) {
      const WithoutGil released;
      state.reset();
      throw;
    }
    return state;
  }

  Unforked<State> state_;
};

}  // namespace parashard::python
