#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "dataset/file_reader.h"
#include "dataset/schema/samples.h"

namespace parashard {

struct LoadOptions {
  // Fails if the bad rows of `chunk` and `earlier_bad_rows` exceed the limit. The error quotes one.
  absl::Status CheckBadRows(uint64_t earlier_bad_rows, const ParsedChunk& chunk) const;

  ReadOptions read;
  uint64_t max_bad_rows = 0;
  int threads = 1;
  std::string_view limit_name = "data.max_bad_rows";  // What errors call `max_bad_rows`.
  // Dataset::Load fails once its samples and their shuffled order need more memory than this.
  uint64_t max_bytes = UINT64_MAX;
  bool adds_buckets = false;  // Whether each dense value will also take the memory of an id.
};

struct SampleRef {
  uint32_t block;
  uint32_t row;
};

// One trainer's samples, in memory.
struct Dataset {
  // A file share, and how many of the samples came from it.
  struct Origin {
    FileShare share;
    uint64_t samples = 0;
  };

  // Reads all the shares or fails. The result is the same on any number of threads.
  static absl::StatusOr<Dataset> Load(const std::vector<FileShare>& shares,
                                      const LoadOptions& options, const Cancellation& cancellation);

  void Add(ParsedChunk chunk);

  uint64_t size() const { return SizeOf(blocks); }
  static uint64_t SizeOf(std::span<const Samples> blocks);

  // Every sample once: in the order of the files, or shuffled by `seed`.
  std::vector<SampleRef> Order(std::optional<uint64_t> seed) const { return Order(blocks, seed); }
  static std::vector<SampleRef> Order(std::span<const Samples> blocks,
                                      std::optional<uint64_t> seed);
  // Every sample once, sorted by a hash of `seed` and the sample's position in its file. Two
  // samples thus have the same relative order however the files are shared among trainers. Needs
  // `origins`.
  std::vector<SampleRef> HashedOrder(uint64_t seed) const {
    return HashedOrder(blocks, origins, seed);
  }
  static std::vector<SampleRef> HashedOrder(std::span<const Samples> blocks,
                                            std::span<const Origin> origins, uint64_t seed);

  std::optional<Schema> schema;  // Unknown if no file held anything.
  std::vector<Samples> blocks;
  std::vector<Origin> origins;  // In the samples' order. Only Load sets them.
  uint64_t bad_row_count = 0;
  std::vector<std::string> first_bad_rows;
  std::set<size_t> continuous_slots;  // The union over all chunks.
};

// The ResourceExhausted error of a load that exceeds `max_bytes`.
absl::Status TooLargeToLoad();
bool IsTooLargeToLoad(const absl::Status& status);

// The memory that a trainer needs for `samples`: their own, and that of shuffling them.
uint64_t BytesToTrainOn(const Samples& samples);

// Files that are read together must all have the columns of the first.
absl::Status CheckSameColumns(const std::string& path, const Schema& schema,
                              const std::string& first_path, const Schema& first);

}  // namespace parashard
