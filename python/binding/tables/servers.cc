// Servers inside a Python process.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <csignal>
#include <deque>

#include "common/os/allocator.h"
#include "common/os/signals.h"
#include "coordinator/election/fixed_leader.h"
#include "python/binding/module.h"
#include "python/binding/support/handles.h"
#include "server/config/defaults.h"
#include "server/job_server.h"

namespace parashard::python {
namespace {

ServerOptions MakeOptions(const std::optional<std::string>& memory, const nb::bytes& dir,
                          const std::optional<std::string>& durability,
                          const std::vector<nb::bytes>& allowed, uint32_t replicas) {
  ServerOptions options{.storage = {.dir = ToString(dir), .replicas = replicas}};
  if (memory) {
    const absl::StatusOr<uint64_t> bytes = StorageSettings::ParseMemory(*memory);
    if (!bytes.ok()) Raise(Invalid("memory ", bytes.status().message()));
    options.storage.memory = *bytes;
  }
  if (durability) options.storage.durability = Named<Durability>(kDurabilityNames, *durability);
  if (options.storage.has_log() && options.storage.dir.empty()) {
    Raise(Invalid("the durability ", Quoted(*durability), " needs dir, a folder for the log"));
  }
  for (const nb::bytes& folder : allowed) options.allowed_folders.push_back(ToString(folder));
  return options;
}

struct LocalServers {
  static absl::StatusOr<std::unique_ptr<LocalServers>> Start(const Runtime& runtime, uint32_t count,
                                                             const ServerOptions& options) {
    PS_RETURN_IF_ERROR(CheckReplicas(options.storage.replicas, count));
    auto local = std::make_unique<LocalServers>();
    for (uint32_t index = 0; index < count; ++index) {
      ServerOptions own = options;
      ApplyHostDefaults(own, {.servers = count, .has_trainers = true});
      own.storage.dir = ServerFolderIn(options.storage.dir, index, count);
      if (own.storage.replicas > 1) {
        own.cluster = ClusterOnThisMachine(ProcessVariable);
        own.cluster->first_servers = count;
        if (index > 0) own.cluster->election = FixedLeader(local->servers[0]->endpoint());
      }
      // Several servers cannot share one set of metrics, so only `parashard status` sees theirs.
      local->runtimes.emplace_back(runtime).metrics = std::make_shared<Metrics>();
      PS_ASSIGN_OR_RETURN(local->servers.emplace_back(),
                          Server::Start(local->runtimes.back(), {"127.0.0.1", 0}, own));
    }
    return local;
  }

  // Nothing waits on them in this process but a client, which is closed first.
  void Abort() {}

  std::deque<Runtime> runtimes;
  std::vector<std::unique_ptr<Server>> servers;
};

using Local = Hosted<LocalServers, &LocalServers::Abort>;

// While this exists, SIGTERM is noted instead of ending the process, unless the program has its own
// use for it.
class TerminationWatch {
 public:
  TerminationWatch() {
    sigaction(SIGTERM, nullptr, &before_);
    has_come = false;
    if (before_.sa_handler == SIG_DFL) std::signal(SIGTERM, [](int) { has_come = true; });
  }
  ~TerminationWatch() { sigaction(SIGTERM, &before_, nullptr); }
  TerminationWatch(const TerminationWatch&) = delete;

  static inline std::atomic<bool> has_come;

 private:
  struct sigaction before_{};
};

void ServeRole(const Role& role, ServerOptions options, const nb::bytes& checkpoint) {
  if (checkpoint.size() > 0) {
    options.preload = {ToString(checkpoint), role.rank, static_cast<uint32_t>(role.servers.size())};
  }
  Blocking([&](const Interrupt& interrupt) -> absl::Status {
    TuneAllocator();
    PS_ASSIGN_OR_RETURN(const auto host, Host::Start());
    const Runtime& runtime = host->runtime();
    const auto announce = [&](const Endpoint& endpoint) {
      runtime.log(absl::StrCat(role.name(), " is listening on ", endpoint.ToString()));
    };
    Cancellation cancellation;
    const TerminationWatch watch;
    const auto interrupt_or_term = [&] {
      return TerminationWatch::has_come ? StoppedBy(SIGTERM) : interrupt();
    };
    return RunCancellable(cancellation, interrupt_or_term, [&] {
      return ServeJob(runtime, role, options, cancellation,
                      {"name the checkpoint in fleet.init_server.", announce});
    });
  });
}

}  // namespace

void DefineServers(nb::module_& module) {
  const nb::class_<ServerOptions> options(module, "ServerOptions");
  module.def("server_options", MakeOptions, nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
  module.def("serve_role", ServeRole);

  nb::class_<Local>(module, "LocalServers")
      .def("__init__",
           [](Local* self, uint32_t count, const ServerOptions& options) {
             new (self) Local([&](const Runtime& runtime, const Interrupt&) {
               return LocalServers::Start(runtime, count, options);
             });
           })
      .def("endpoints",
           [](const Local& self) {
             nb::list endpoints;
             for (const auto& server : self.object().servers)
               endpoints.append(server->endpoint().ToString());
             return endpoints;
           })
      .def("close", &Local::Close);
}

}  // namespace parashard::python
