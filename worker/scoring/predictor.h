#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/concurrency/cancellation.h"
#include "common/io/file_system.h"
#include "communicator/client/table_client.h"
#include "dataset/file_reader.h"
#include "model/trainable_model.h"

namespace parashard {

// Scores samples with one version of a model that a job has trained. An id that the model has never
// seen reads as a row of zeros. Thread-safe.
class Predictor {
 public:
  // Loads all weights into this process. `folder` is a version, or a checkpoint folder, whose
  // newest published version is then used. A PyTorch model needs `load_module`.
  static absl::StatusOr<Predictor> Load(FileSystem& files, const std::string& folder,
                                        const Interrupt& interrupt,
                                        LoadModule load_module = nullptr);

  // Pulls embedding rows from followers for each call. `version` is the id of a Snapshot, and
  // `client` must outlive the predictor.
  static absl::StatusOr<Predictor> OnFollowers(TableClient& client, uint64_t version,
                                               const Interrupt& interrupt,
                                               LoadModule load_module = nullptr);

  const ModelCard& card() const { return card_; }

  // Scales `samples` in place, and returns their scores as [labels, samples]. Error messages number
  // the samples from `first_number`.
  absl::StatusOr<std::vector<double>> Score(Samples& samples, int threads,
                                            const Interrupt& interrupt,
                                            uint64_t first_number = 0) const;
  // The same for the model's outputs: with the logistic loss, the scores' log odds.
  absl::StatusOr<std::vector<double>> Outputs(Samples& samples, int threads,
                                              const Interrupt& interrupt,
                                              uint64_t first_number = 0) const;

  // Passes the samples of a file to `emit`, in order, a chunk at a time. They are read as the
  // model's training data was, but for `read`'s kind of label.
  absl::Status ReadFile(const DataFile& file, const ReadOptions& read, uint64_t max_bad_rows,
                        const Cancellation& cancellation,
                        absl::FunctionRef<absl::Status(ParsedChunk&)> emit) const;

  using Emit =
      absl::FunctionRef<absl::Status(const Samples& samples, std::span<const double> scores)>;
  // Passes all of the file's samples to `emit`, in order, a chunk at a time. A bad row is an error,
  // because skipping it would misalign the scores and the lines.
  absl::Status ScoreFile(const DataFile& file, const ReadOptions& read, int threads,
                         const Cancellation& cancellation, Emit emit) const;

 private:
  struct Scratch;
  class ScratchPool;
  using Pull = std::function<absl::Status(const TableSpec& table, std::span<const Key> keys,
                                          std::span<float> weights, const Interrupt& interrupt)>;

  static absl::StatusOr<Predictor> Make(const Buffer& card, std::span<const TableSpec> tables,
                                        Pull pull, LoadModule load_module,
                                        const Interrupt& interrupt);

  ModelCard card_;
  Schema inputs_;
  TableSpec sparse_;
  BatchRows dense_;  // At the tables' indexes.
  LoadModule load_module_;
  Pull pull_;
  std::shared_ptr<ScratchPool> pool_;
};

}  // namespace parashard
