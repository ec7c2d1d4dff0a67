#include "server/config/defaults.h"

#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/hash.h"
#include "common/os/allocator.h"
#include "common/os/cores.h"
#include "common/os/descriptor.h"
#include "common/os/home_folder.h"
#include "common/os/memory_limit.h"
#include "common/os/out_of_memory.h"
#include "common/os/temporary_files.h"
#include "common/random.h"
#include "common/text.h"
#include "table/index/shards.h"

namespace parashard {
namespace {

bool IsLoopback(const std::string& host) {
  return host == "localhost" || host == "::1" || (host.starts_with("127.") && IsNumeric(host));
}

}  // namespace

HostShare HostShare::Of(const Role& role, const Variables& variables) {
  const std::string& host = role.servers[role.rank].host;
  const auto is_here = [&](const Endpoint& other) {
    return other.host == host || IsLoopback(other.host);
  };
  // Trainers that no launcher lists may be anywhere.
  const auto trainers = ParseEndpoints("", variables("PADDLE_TRAINER_ENDPOINTS"));
  return {static_cast<uint32_t>(std::ranges::count_if(role.servers, is_here)),
          !trainers.ok() || trainers->empty() || std::ranges::any_of(*trainers, is_here)};
}

HostShare HostShare::Of(const Endpoint& endpoint) {
  return {.has_trainers = IsLoopback(endpoint.host)};
}

uint64_t DefaultBudget(uint64_t limit, HostShare share) {
  constexpr uint64_t kProgramBytes = 64 << 20;
  const uint64_t part = limit / 4 * (share.has_trainers ? 2 : 3) / share.servers;
  const uint64_t overhead = kProgramBytes + 2 * CreditWindowBytes(part);
  return std::max(part - std::min(part, overhead), StorageSettings::kMinMemory);
}

void ApplyHostDefaults(ServerOptions& options, HostShare share) {
  options.default_budget = DefaultBudget(MemoryLimit(), share);
  // The other cores are for the network and for background work, or for trainers. A power of two
  // gives each thread as many partitions.
  const uint32_t cores = std::clamp<uint32_t>(UsableCores() / share.servers, 1, 2 * kMaxPartitions);
  options.worker_threads = std::bit_floor(std::max(cores / 2, 1U));
  options.loading_threads = std::min(cores, kMaxPartitions);
  for (const std::string_view folder :
       absl::StrSplit(ProcessVariable("PARASHARD_ALLOW_DIRS"), ',', absl::SkipWhitespace())) {
    options.allowed_folders.emplace_back(absl::StripAsciiWhitespace(folder));
  }
  options.temporary_folders = TemporaryFolders();
}

void ConfigureServerProcess(const ServerOptions& options) {
  constexpr uint64_t kLargeBudget = uint64_t{2} << 30;
  if (options.storage.memory > 0 || options.budget() < kLargeBudget) LimitAllocatorCaching();
  SetMemoryAdvice(kServerMemoryAdvice);
}

absl::StatusOr<std::string> DefaultServerFolder(const Endpoint& endpoint,
                                                const Variables& variables) {
  std::filesystem::path base = variables("XDG_STATE_HOME");
  if (!base.is_absolute()) {
    const std::string home = HomeFolder(variables);
    if (home.empty()) return Refused("there is no home folder");
    base = home + "/.local/state";
  }
  const std::string parent = base / "parashard/servers";
  std::error_code error;
  std::filesystem::create_directories(parent, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot create the folder " + parent);
  if (chmod(parent.c_str(), S_IRWXU) != 0) return SystemError("cannot make private " + parent);
  // Hosts may share a home folder.
  return absl::StrCat(parent, "/", HostName(), "-", endpoint.host, "-", endpoint.port);
}

ClusterOptions ClusterOnThisMachine(const Variables& variables) {
  ClusterOptions cluster{.machine = variables("PARASHARD_MACHINE")};
  if (cluster.machine.empty()) cluster.machine = HostName();
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  // If that is unknown, every start must be taken for a new boot.
  cluster.boot = boot.empty() ? UniqueId() : HashBytes(boot, 0) | 1;
  return cluster;
}

absl::Status CheckReplicas(uint32_t replicas, size_t servers) {
  if (replicas <= servers) return absl::OkStatus();
  return Invalid(Counted(replicas, "replica"), " need as many servers, but there ",
                 servers == 1 ? "is " : "are ", servers,
                 ". Add servers, or ask for fewer replicas.");
}

}  // namespace parashard
