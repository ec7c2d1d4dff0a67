#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/os/subprocess.h"
#include "communicator/client/table_client.h"
#include "communicator/transport/reserved_port.h"

namespace parashard {

// The table that the benchmarks use.
inline constexpr size_t kBenchDim = 16;
TableSpec BenchSpec();

struct ServerProcess {
  // Waits for the command to print "listening on HOST:PORT".
  static absl::StatusOr<ServerProcess> Start(Command command);

  // `field` is "VmRSS:" or "VmHWM:".
  absl::StatusOr<double> Bytes(std::string_view field) const;
  // The processor time that it has taken.
  absl::StatusOr<Seconds> CpuTime() const;
  // Waits until it has stopped working, and returns the processor time that it took until then.
  absl::StatusOr<Seconds> AwaitIdle() const;

  std::unique_ptr<Subprocess> process;
  Endpoint endpoint;
};

// A server in a process of its own, with its client.
class TableSystem {
 public:
  virtual ~TableSystem() = default;

  // Sets the keys of the pulls and pushes that follow. They must stay valid until the next call.
  virtual void Select(std::span<const Key> keys) = 0;
  virtual absl::Status Pull(std::span<float> weights) = 0;
  virtual absl::Status Push(std::span<const float> gradients) = 0;

  virtual const ServerProcess& server() const = 0;
};

// How a client connects: by loopback TCP in either security mode, or by the default for one host.
enum class Route { kTrusted, kEncrypted, kOneHost };

// `parashard serve`.
class ParashardSystem final : public TableSystem {
 public:
  static absl::StatusOr<std::unique_ptr<ParashardSystem>> Start(
      const std::string& program, const std::vector<std::string>& flags,
      Route route = Route::kTrusted);

  void Select(std::span<const Key> keys) override { keys_.emplace(table_, keys); }
  absl::Status Pull(std::span<float> weights) override {
    return client_.Pull(*keys_, OnMissing::kInitialValue, weights);
  }
  absl::Status Push(std::span<const float> gradients) override {
    return client_.Push(*keys_, gradients);
  }
  const ServerProcess& server() const override { return server_; }

  // Kills the server, and returns once a new one has recovered.
  absl::Status Restart();

  TableClient& client() { return client_; }
  // One with connections and a session of its own. It must not outlive this.
  std::unique_ptr<TableClient> NewClient();

 private:
  ParashardSystem(ReservedPort port, std::unique_ptr<Network> network);

  const TableSpec table_ = BenchSpec();
  const ReservedPort port_;
  Command command_;
  ServerProcess server_;
  const std::unique_ptr<Network> network_;
  SteadyClock clock_;
  PosixFileSystem files_;
  const Runtime runtime_;
  Cancellation cancellation_;
  TableClient client_;
  std::optional<TableKeys> keys_;
};

}  // namespace parashard
