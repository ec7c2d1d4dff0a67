#pragma once

#include <functional>
#include <utility>
#include <vector>

namespace parashard {

// Corking, as with TCP_CORK. While one lives, links may hold back what its thread sends. Each peer
// then gets those messages with one system call, and is woken once.
//
// A thread that waits for a reply meanwhile gets it only after a resend.
class Cork {
 public:
  Cork() : outer_(std::exchange(Current(), this)) {}
  Cork(const Cork&) = delete;
  ~Cork() {
    Current() = outer_;
    for (const auto& flush : flushes_) flush();
  }

  // Calls `flush` when the calling thread's cork ends, or at once if it has none.
  template <typename Flush>
  static void Defer(Flush flush) {
    if (Current() == nullptr) return flush();
    Current()->flushes_.emplace_back(std::move(flush));
  }

 private:
  static Cork*& Current() {
    thread_local Cork* current = nullptr;
    return current;
  }

  Cork* const outer_;
  std::vector<std::function<void()>> flushes_;
};

}  // namespace parashard
