#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string>

#include "common/hash.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "communicator/transport/endpoint.h"
#include "table/spec.h"

namespace parashard {

// The table that the `table` and `memory` benchmarks use.
inline constexpr size_t kBenchDim = 16;
TableSpec BenchTable();

// A server in a process of its own, with its client.
class TableSystem {
 public:
  virtual ~TableSystem() = default;

  // Sets the keys of the pulls and pushes that follow. They must stay valid until the next call.
  virtual void Select(std::span<const Key> keys) = 0;
  virtual absl::Status Pull(std::span<float> weights) = 0;
  virtual absl::Status Push(std::span<const float> gradients) = 0;
  virtual pid_t server_pid() const = 0;
};

struct ServerProcess {
  // Waits for the command to print "listening on HOST:PORT".
  static absl::StatusOr<ServerProcess> Start(Command command);

  std::unique_ptr<Subprocess> process;
  Endpoint endpoint;
};

// `parashard serve`, over loopback TCP in trusted mode.
absl::StatusOr<std::unique_ptr<TableSystem>> StartParashard(const std::string& program);

}  // namespace parashard
