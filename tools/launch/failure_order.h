#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace parashard {

// The order in which this node's Python trainers have left a failing job. A trainer that raises
// tells the job first, so the others may well exit before it, and the order of exits misleads.
//
// The trainers append to a file, which `kVariable` names and the destructor removes. Each writes
// one line before it tells the job: its rank, and a `Reason`.
// python/parashard/_cluster/_trainers.py is the writer.
class FailureOrder {
 public:
  static constexpr char kVariable[] = "_PARASHARD_FAILURES";

  // Picks a new name in `folder`. Only a failure creates the file.
  explicit FailureOrder(const std::string& folder);
  FailureOrder(const FailureOrder&) = delete;
  FailureOrder& operator=(const FailureOrder&) = delete;
  ~FailureOrder();

  // Absolute, as a trainer may change its folder.
  const std::string& path() const { return path_; }

  // The rank of the trainer whose exception has made the given process fail, if that is another.
  std::optional<uint32_t> FindCause(bool is_server, uint32_t rank) const;

 private:
  enum Reason { kOwnException = 1, kJobHadFailed = 2 };

  std::string path_;
};

}  // namespace parashard
