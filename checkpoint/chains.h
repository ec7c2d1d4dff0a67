#pragma once

// Checks of delta chains, at a cost that is not quadratic in their length.

#include <cstdint>
#include <map>
#include <string>

#include "checkpoint/reader.h"

namespace parashard {

// Checks versions of one folder together with those that they build on. It remembers each result,
// so a chain is walked once however many versions share it. Not thread-safe.
class ChainChecker {
 public:
  enum class Scope { kManifests, kAllBytes };

  ChainChecker(FileSystem& files, Scope scope) : files_(files), scope_(scope) {}

  // Gives the version in `folder`, or an error if it or one that it builds on is unusable.
  absl::StatusOr<CheckpointReader::Version> Check(const std::string& folder);

 private:
  FileSystem& files_;
  const Scope scope_;
  std::map<uint64_t, absl::Status> results_;  // By version number, each for its whole chain.
};

// The newest version under `folder`, or an error if a delta should not build on it.
//
// Each call finds a version that was removed, and a file that is missing or cut short in the
// chain's newest 16 versions. Every second version has twice as many checked, every fourth four
// times as many, and so on. So older damage is found too, at a logarithmic cost for each save.
absl::StatusOr<CheckpointReader::Version> FindDeltaParent(FileSystem& files,
                                                          const std::string& folder);

}  // namespace parashard
