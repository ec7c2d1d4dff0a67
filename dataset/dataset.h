#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "dataset/file_reader.h"
#include "dataset/schema/samples.h"

namespace parashard {

struct LoadOptions {
  // Fails, and shows one, if `chunk` has more bad rows than those `so_far` leave room for.
  absl::Status CheckBadRows(uint64_t so_far, const ParsedChunk& chunk) const;

  ReadOptions read;
  uint64_t max_bad_rows = 0;
  int threads = 1;
  std::string_view limit_name = "data.max_bad_rows";  // What errors call `max_bad_rows`.
  // Dataset::Load gives up once its samples, with their order, would take more memory than this.
  uint64_t most_bytes = UINT64_MAX;
};

struct SampleRef {
  uint32_t block;
  uint32_t row;
};

// One trainer's samples, in memory.
struct Dataset {
  // A share, and how many of the samples came from it.
  struct Origin {
    FileShare share;
    uint64_t samples = 0;
  };

  // Reads all the shares or fails. The result is the same on any number of threads.
  static absl::StatusOr<Dataset> Load(const std::vector<FileShare>& shares,
                                      const LoadOptions& options, const Cancellation& cancellation);

  void Add(ParsedChunk chunk);

  uint64_t size() const;

  // Every sample once: in the order of the files, or shuffled by `seed`.
  std::vector<SampleRef> Order(std::optional<uint64_t> seed) const;
  // Shuffled by a hash of `seed` and each sample's place in its file. Any share of some files thus
  // comes in the order that its samples have among all of them. Needs `origins`.
  std::vector<SampleRef> HashedOrder(uint64_t seed) const;

  std::optional<Schema> schema;  // Unknown if no file held anything.
  std::vector<Samples> blocks;
  std::vector<Origin> origins;  // In the samples' order. Only Load sets them.
  uint64_t bad_row_count = 0;
  std::vector<std::string> first_bad_rows;
  std::set<size_t> slots_of_amounts;  // Of all chunks.
};

// The error of a load that has passed `most_bytes`.
absl::Status TooLargeToLoad();

// The memory that a trainer needs for `samples`: their own, and that of shuffling them.
uint64_t BytesToTrainOn(const Samples& samples);

// Files that are read together must all have the columns of the first.
absl::Status CheckSameColumns(const std::string& path, const Schema& schema,
                              const std::string& first_path, const Schema& first);

}  // namespace parashard
