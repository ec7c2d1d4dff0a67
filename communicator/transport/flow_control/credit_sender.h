#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace parashard {

// A caller's side of its server's CreditWindow: decides which calls go out whole, and for which the
// server is first asked for room. They keep their order. Not thread-safe.
class CreditSender {
 public:
  struct Turn {
    uint64_t call;
    bool asks_first;
  };

  // 0 is for a server that takes all calls as they come.
  void set_allowance(size_t bytes) { allowance_ = bytes; }

  // Calls must be added in the order of their numbers.
  void Add(uint64_t call, size_t cost) { queued_.emplace(call, cost); }
  void Remove(uint64_t call);
  // The server has asked for it.
  void Invite(uint64_t call) { asking_.erase(call); }

  // The next call to send, if one may go now.
  std::optional<Turn> Next();
  // How to send a call once more. Nothing if its turn is yet to come.
  std::optional<Turn> Repeat(uint64_t call) const;

 private:
  size_t allowance_ = 0;
  std::map<uint64_t, size_t> queued_;   // With their costs.
  std::map<uint64_t, size_t> allowed_;  // Likewise: those that went within the allowance.
  size_t allowed_bytes_ = 0;
  std::set<uint64_t> asking_;
};

}  // namespace parashard
