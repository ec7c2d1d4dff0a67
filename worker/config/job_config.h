#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/status.h"
#include "common/storage_settings.h"
#include "dataset/file_reader.h"
#include "gpu/settings.h"
#include "model/trainable_model.h"
#include "table/spec.h"
#include "worker/config/checkpoint_settings.h"
#include "worker/config/online_settings.h"

namespace parashard {

enum class Mode { kAsync, kSync, kGeo };
inline constexpr std::string_view kModeNames[] = {"async", "sync", "geo"};

enum class Shuffle { kNone, kLocal, kGlobal };

// The threads that a job gets if it does not say.
int DefaultThreads();

// A parsed and validated job file. docs/reference/job-file.md explains its keys.
struct JobConfig {
  // Each of `overrides` is "KEY=VALUE", from --set. An error names the file, the line and the key.
  static absl::StatusOr<JobConfig> Load(const std::string& path,
                                        const std::vector<std::string>& overrides);

  int thread_count() const { return threads.value_or(DefaultThreads()); }
  bool has_validation() const { return !validation.empty() || validation_share > 0.0; }
  // Whether the job has no setting that its user may have chosen with one epoch in mind.
  bool is_untuned() const;
  // Whether the number of trainers may change while the job runs. A global shuffle and a GPU pass
  // tie the data to the trainers' ranks.
  bool is_resizable() const { return mode == Mode::kAsync && !gpu && shuffle != Shuffle::kGlobal; }

  std::string file;    // Absolute.
  std::string folder;  // What the file's paths are relative to.

  std::vector<std::string> train;
  // Files to validate on, or else a share of the training data.
  std::vector<std::string> validation;
  std::optional<double> validation_share;  // With neither, a job guards against overfitting itself.
  std::vector<std::string> test;
  ReadOptions read;
  uint64_t max_bad_rows = 0;
  uint64_t window_bytes = 0;  // 0 holds all the data in memory, if it fits.
  std::string group;          // The slot of the grouped AUC, in lower case, or empty.
  std::optional<OnlineSettings> online;

  TransformSettings transforms;
  double negative_rate = 1;

  ModelSpec model;
  LoadModule load_module;  // Null unless Python hosts this process.
  Optimizer sparse_optimizer;
  Optimizer dense_optimizer;
  Admission admission;

  Mode mode = Mode::kAsync;
  std::optional<uint32_t> epochs;
  std::optional<uint32_t> patience;
  std::optional<uint32_t> batch_size;  // Unset, it is fitted to the data.
  Shuffle shuffle = Shuffle::kLocal;
  uint64_t seed = 0;
  std::optional<int> threads;
  // Whether the servers sum one batch of each trainer into one step.
  bool aggregates = true;
  std::optional<uint64_t> max_staleness;  // Only in async mode.
  std::optional<uint64_t> k_steps;
  std::optional<GpuSettings> gpu;  // With use_ps_gpu, whose mode is sync.

  uint32_t max_restarts = 3;

  StorageSettings storage;  // Its folder holds one for each server.
  CheckpointSettings checkpoint;
  std::string report_dir;  // Absolute, or empty for no metrics.

  // Remarks on keys that have no effect.
  std::vector<std::string> notices;
  // The values that were given, by key, except those in which trainers may differ.
  std::map<std::string, std::string> shared_values;
};

}  // namespace parashard
