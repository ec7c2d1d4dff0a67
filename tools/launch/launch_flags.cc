#include "tools/launch/launch_flags.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/os/descriptor.h"
#include "common/text.h"
#include "communicator/cluster/visible_gpus.h"
#include "tools/launch/engine_settings.h"

namespace parashard {
namespace {

constexpr uint32_t kMostProcesses = 4096;

// The value of each flag, or else of its environment variable.
class Flags {
 public:
  Flags(const std::map<std::string, std::string>& given, const Variables& variables) {
    for (const LaunchFlag& flag : kLaunchFlags) {
      const bool is_given = given.contains(flag.name) && !given.at(flag.name).empty();
      values_[flag.name] = {is_given ? flag.name : flag.variable,
                            is_given ? given.at(flag.name) : variables(flag.variable)};
    }
  }

  const std::string& Text(const std::string& flag) const { return values_.at(flag).text; }
  const std::string& Source(const std::string& flag) const { return values_.at(flag).source; }
  bool Has(const std::string& flag) const { return !Text(flag).empty(); }

  absl::StatusOr<uint32_t> Number(const std::string& flag, std::string_view meaning, uint32_t low,
                                  uint32_t high, uint32_t otherwise) const {
    if (!Has(flag)) return otherwise;
    return RequiredNumber([&](const std::string&) { return Text(flag); }, Source(flag), meaning,
                          low, high);
  }

 private:
  struct Value {
    std::string source;
    std::string text;
  };
  std::map<std::string, Value> values_;
};

absl::Status ReadNodes(const Flags& flags, const Variables& variables, LaunchSettings& settings) {
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  PS_ASSIGN_OR_RETURN(settings.node_count, flags.Number("--nnodes", "the number of nodes", 1, 65536,
                                                        engine ? engine->size : 1));
  if (flags.Has("--rank") && flags.Text("--rank") != "-1") {
    PS_ASSIGN_OR_RETURN(
        settings.node_rank,
        flags.Number("--rank", "this node's place among --nnodes", 0, settings.node_count - 1, 0));
  }
  PS_ASSIGN_OR_RETURN(const auto master,
                      ParseEndpoints(flags.Source("--master"), flags.Text("--master")));
  if (master.size() > 1) return Invalid(flags.Source("--master"), " must be one HOST:PORT");
  if (!master.empty()) settings.master = master[0];
  settings.job_id = flags.Text("--job_id");
  if (engine && engine->size > 1 && engine->size == settings.node_count) {
    PS_RETURN_IF_ERROR(MakeTasksNodes(*engine, variables, settings));
  }
  if (settings.job_id.empty()) settings.job_id = "default";
  if (settings.node_count > 1 && !settings.master) {
    return Invalid(settings.node_count, " nodes need --master HOST:PORT, to find each other");
  }
  settings.host = flags.Text("--host");
  if (settings.host.starts_with('[') && settings.host.ends_with(']')) {
    settings.host = settings.host.substr(1, settings.host.size() - 2);
  }
  return absl::OkStatus();
}

absl::StatusOr<ProcessSet> ReadProcessSet(const Flags& flags, const std::string& kind,
                                          uint32_t otherwise) {
  const std::string count = "--" + kind + "_num";
  const std::string list = "--" + kind + "s";
  if (flags.Has(count) && flags.Has(list)) {
    return Invalid(flags.Source(count), " and ", flags.Source(list), " both give the ", kind,
                   "s. Use one.");
  }
  ProcessSet set;
  PS_ASSIGN_OR_RETURN(set.listed, ParseEndpoints(flags.Source(list), flags.Text(list)));
  if (!set.listed.empty()) return set;
  PS_ASSIGN_OR_RETURN(
      set.count, flags.Number(count, "this node's " + kind + "s", 0, kMostProcesses, otherwise));
  return set;
}

absl::Status ReadProcesses(const Flags& flags, LaunchSettings& settings) {
  const std::string& mode = flags.Text("--run_mode");
  if (!mode.empty() && mode != "ps" && mode != "collective" && mode != "rpc") {
    return Invalid(flags.Source("--run_mode"), " must be ps, collective or rpc, not ",
                   Quoted(mode));
  }
  settings.has_roles = mode == "ps";
  for (const char* flag : {"--server_num", "--trainer_num", "--servers", "--trainers"}) {
    if (!flags.Has(flag)) continue;
    if (mode == "rpc") return Invalid(flags.Source(flag), " is for ps mode, not for rpc");
    settings.has_roles = true;
  }
  if (flags.Has("--nproc_per_node") && (flags.Has("--trainer_num") || flags.Has("--trainers"))) {
    return Invalid(flags.Source("--nproc_per_node"), " would give the trainers a second time");
  }
  // Of several nodes, one that names one kind runs only that kind.
  const auto usual = [&](const char* other_kind, uint32_t count) {
    return settings.node_count > 1 && flags.Has(other_kind) ? 0 : count;
  };
  PS_ASSIGN_OR_RETURN(
      const uint32_t processes,
      flags.Number("--nproc_per_node", "this node's processes", 1, kMostProcesses,
                   usual("--server_num", std::max<uint32_t>(settings.devices.size(), 1))));
  PS_ASSIGN_OR_RETURN(settings.trainers, ReadProcessSet(flags, "trainer", processes));
  PS_ASSIGN_OR_RETURN(
      settings.servers,
      ReadProcessSet(flags, "server", settings.has_roles ? usual("--trainer_num", 1) : 0));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LaunchSettings> ReadLaunchFlags(const std::map<std::string, std::string>& given,
                                               std::vector<std::string> program,
                                               const Variables& variables) {
  const Flags flags(given, variables);
  LaunchSettings settings{
      .mode = LaunchMode::kUserProgram,
      .log_dir = flags.Has("--log_dir") ? flags.Text("--log_dir") : "log",
      .restarts = {.setting = flags.Source("--max_restart"), .after_errors = true}};
  PS_RETURN_IF_ERROR(ReadNodes(flags, variables, settings));
  PS_RETURN_IF_ERROR(ReadHostShare(variables, settings));
  PS_ASSIGN_OR_RETURN(settings.devices, VisibleGpus(variables).Named(flags.Source("--devices"),
                                                                     flags.Text("--devices")));
  PS_RETURN_IF_ERROR(ReadProcesses(flags, settings));
  PS_ASSIGN_OR_RETURN(settings.restarts.most,
                      flags.Number("--max_restart", "the most restarts", 0, 1'000'000, 0));
  if (program.empty())
    return Invalid("no program is given: parashard launch [FLAGS] PROGRAM [ARGS]");
  if (program[0].ends_with(".py")) {
    if (access(program[0].c_str(), R_OK) != 0) return SystemError("cannot read " + program[0]);
    const std::string python = variables("_PARASHARD_PYTHON");
    // Unbuffered, so that a log is whole when its process is killed.
    program.insert(program.begin(), {python.empty() ? "python3" : python, "-u"});
  }
  settings.program = std::move(program);
  return settings;
}

}  // namespace parashard
