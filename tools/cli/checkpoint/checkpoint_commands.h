#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/convert/paddle_row.h"
#include "tools/cli/console/process.h"

// `parashard checkpoint ...`, which needs no cluster.
namespace parashard {

Exit ListCheckpoint(Process& process, const std::string& folder);

Exit VerifyCheckpoint(Process& process, const std::string& folder);

struct GetFlags {
  std::string folder;
  std::string key;
  std::string table;
  std::optional<std::string> name_space;
};
Exit GetRow(Process& process, const GetFlags& flags);

struct ExportFlags {
  std::string folder;
  std::string file;
  bool with_optimizer_state = false;
  std::optional<std::string> ids_job;
  std::vector<std::string> list_columns;
};
bool NeedsPython(const ExportFlags& flags);
Exit ExportCheckpoint(Process& process, const ExportFlags& flags);

struct RollbackFlags {
  std::string folder;
  std::string version;
};
Exit RollBackCheckpoint(Process& process, const RollbackFlags& flags);

struct ImportFlags {
  std::string source;
  std::string folder;
  std::string name;
  std::string date;
  PaddleFormat format;
};
Exit ImportPaddle(Process& process, const ImportFlags& flags);

}  // namespace parashard
