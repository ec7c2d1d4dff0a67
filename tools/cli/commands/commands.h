#pragma once

// The subcommands, each with the flags that tools/cli/command_line.cc parses for it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/storage_settings.h"
#include "tools/cli/console/process.h"

namespace parashard {

struct TrainFlags {
  std::string job;
  std::optional<uint32_t> server_count;
  std::optional<uint32_t> trainer_count;
  std::vector<std::string> overrides;
  bool resume = false;
  bool json = false;
  bool ignores_engine = false;
};
Exit Train(Process& process, const TrainFlags& flags);

// For the commands that score files with a stored model.
struct ScoringFlags {
  std::string job;
  std::string checkpoint;
  std::vector<std::string> overrides;
  std::vector<std::string> files;
};

struct PredictFlags : ScoringFlags {
  bool with_ins_ids = false;
};
Exit Predict(Process& process, const PredictFlags& flags);

struct EvalFlags : ScoringFlags {
  std::string by;
  bool with_importance = false;
  bool json = false;
};
Exit Eval(Process& process, const EvalFlags& flags);

Exit CompareRuns(Process& process, const std::vector<std::string>& folders);

struct DataCheckFlags {
  std::string job;
  std::vector<std::string> overrides;
  bool json = false;
};
Exit CheckData(Process& process, const DataCheckFlags& flags);

struct ServeFlags {
  std::string listen;
  std::vector<std::string> allowed_folders;
  std::string dir;
  std::optional<std::string> memory;
  std::optional<Durability> durability;
  std::optional<std::string> follow;
  std::string shard;
  std::optional<std::string> metrics;
  std::string coordinator;
  std::optional<uint32_t> replicas;
  uint32_t first_servers = 0;
  std::string advertise;
  std::optional<std::string> http;
  std::string followers;
  std::string module;
  std::optional<std::string> tls_certificate;
  std::optional<std::string> tls_key;
};
Exit Serve(Process& process, const ServeFlags& flags);
// With `follow` or `http`.
Exit ServeModel(Process& process, const ServeFlags& flags);

struct StatusFlags {
  std::vector<std::string> endpoints;
  std::string coordinator;
  bool json = false;
};
Exit ShowStatus(Process& process, const StatusFlags& flags);

struct DrainFlags {
  std::string endpoint;
  std::string coordinator;
  bool gives_up = false;
};
Exit Drain(Process& process, const DrainFlags& flags);

struct LaunchFlags {
  std::map<std::string, std::string> values;  // By flag.
  std::vector<std::string> program;
};
Exit Launch(Process& process, const LaunchFlags& flags);

Exit Demo(Process& process);

}  // namespace parashard
