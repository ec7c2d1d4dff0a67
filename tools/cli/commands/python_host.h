#pragma once

// Parquet is pyarrow's work, ONNX is onnx's, and PyTorch models are Python. A process that needs
// one runs the same command inside a Python, through python/parashard/_hosting.py. All others stay
// native.

#include <functional>
#include <string>
#include <vector>

#include "tools/cli/commands/commands.h"
#include "worker/config/job_config.h"

namespace parashard {

class ExportSource;

struct PythonHost {
  OpenColumnar open_columnar;
  // Takes model.module, and the folder that it is relative to.
  std::function<LoadModule(const std::string& module, const std::string& folder)> module_loader;
  // Writes `path` in the format of its ending. An ONNX model takes lists of ids for `list_columns`.
  std::function<absl::Status(const ExportSource& source, const std::string& path,
                             const std::vector<std::string>& list_columns)>
      write_export;
};

// These are false for a job that cannot be read, as the command itself will say why.
bool NeedsPython(const TrainFlags& flags);
bool NeedsPython(const ScoringFlags& flags);
bool NeedsPython(const DataCheckFlags& flags);
inline bool NeedsPython(const ServeFlags& flags) { return !flags.module.empty(); }

// Replaces this process with a Python that hosts the command. Returns only on failure.
absl::Status ExecInPython(const std::vector<std::string>& arguments);

// Loads a job, and gives it what the process's Python provides.
absl::StatusOr<JobConfig> LoadJob(const Process& process, const std::string& path,
                                  const std::vector<std::string>& overrides);

}  // namespace parashard
