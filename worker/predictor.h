#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/cancellation.h"
#include "common/file_system.h"
#include "dataset/file_reader.h"
#include "model/card.h"
#include "model/model.h"
#include "table/table.h"

namespace parashard {

// A trained model, with its weights in this process. Not thread-safe.
class Predictor {
 public:
  // From the newest version under `folder`, or the version that it is.
  static absl::StatusOr<std::unique_ptr<Predictor>> Load(FileSystem& files,
                                                         const std::string& folder, int threads,
                                                         const Cancellation& cancellation);

  // Gives `emit` a score for each of the file's samples, in order, a run at a time. An id that
  // training never saw counts as zeros. A bad row is an error, as skipping it would shift the rest.
  absl::Status Score(const DataFile& file, const ReadOptions& read,
                     const Cancellation& cancellation,
                     absl::FunctionRef<absl::Status(std::span<const double>)> emit);

 private:
  Predictor(ModelCard card, int threads);

  const ModelCard card_;
  Model model_;
  std::vector<std::unique_ptr<Table>> tables_;
};

}  // namespace parashard
