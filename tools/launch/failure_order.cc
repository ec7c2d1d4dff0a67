#include "tools/launch/failure_order.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/random.h"

namespace parashard {

FailureOrder::FailureOrder(const std::string& folder) {
  const std::string name = absl::StrCat(".failures-", absl::Hex(UniqueId()));
  std::error_code ignored;
  path_ = std::filesystem::absolute(std::filesystem::path(folder) / name, ignored);
}

FailureOrder::~FailureOrder() { unlink(path_.c_str()); }

std::optional<uint32_t> FailureOrder::FindCause(bool is_server, uint32_t rank) const {
  std::ifstream lines(path_);
  uint32_t first = 0;
  int reason = 0;
  if (!(lines >> first >> reason) || reason != kOwnException) return std::nullopt;
  if (is_server) return first;
  // A trainer with no later line has failed by itself, and perhaps made the first one raise.
  for (uint32_t later = 0; rank != first && lines >> later >> reason;) {
    if (later == rank) return first;
  }
  return std::nullopt;
}

}  // namespace parashard
