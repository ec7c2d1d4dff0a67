#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "server/server.h"
#include "tests/fuzz/callers.h"

namespace parashard {

// A real server whose executors all run on the caller's thread, so that an input has one outcome.
class LoneServer {
 public:
  // RocksDB, which takes no FileSystem, cannot make a spill there.
  static constexpr char kFolder[] = "/dev/null/server";

  // The bits of a variant. With kHasLog, kTight means a snapshot after every few changes, and
  // otherwise a small memory budget.
  enum Variant : uint8_t { kHasLog = 1, kTight = 2, kSyncs = 4 };

  explicit LoneServer(uint8_t variant);

  // Stops the server if it runs, and starts it on what kFolder holds.
  absl::Status Start();
  // Plays a conversation, and gives the first error.
  absl::Status Play(const Script& script);

  FileSystem& files() { return wire_.files; }

 private:
  class Queue;

  void Work();

  Wire wire_;
  Callers callers_{wire_};
  std::list<std::pair<const Queue*, std::function<void()>>> tasks_;
  ServerOptions options_;
  std::unique_ptr<Server> server_;
};

}  // namespace parashard
