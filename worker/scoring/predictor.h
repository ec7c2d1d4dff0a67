#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "checkpoint/weights.h"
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
  // How many ids each slot of the card's Inputs has had, and how many of them read as zeros.
  struct IdCounts {
    std::vector<uint64_t> all;
    std::vector<uint64_t> unknown;
  };

  // Loads all weights, which stay on disk if they take over half of the memory. `folder` is a
  // version, or a checkpoint folder, whose newest published version is then used. A PyTorch model
  // needs `load_module`.
  static absl::StatusOr<Predictor> Load(FileSystem& files, const std::string& folder,
                                        const Interrupt& interrupt,
                                        LoadModule load_module = nullptr);

  // `card` is the attachment of the version whose `weights` these are, or empty if it has none.
  static absl::StatusOr<Predictor> Of(Weights::Ptr weights, const Buffer& card,
                                      LoadModule load_module);

  // Pulls embedding rows from followers for each call. `version` is the id of a Snapshot, and
  // `client` must outlive the predictor.
  static absl::StatusOr<Predictor> OnFollowers(TableClient& client, uint64_t version,
                                               const Interrupt& interrupt,
                                               LoadModule load_module = nullptr);

  const ModelCard& card() const { return card_; }

  // Scales `samples` in place, and returns their scores as [labels, samples]. Error messages number
  // the samples from `first_number`. `counts` may be null.
  absl::StatusOr<std::vector<double>> Score(Samples& samples, int threads,
                                            const Interrupt& interrupt, uint64_t first_number = 0,
                                            IdCounts* counts = nullptr) const;
  // The same for the model's outputs: with the logistic loss, the scores' log odds.
  absl::StatusOr<std::vector<double>> Outputs(Samples& samples, int threads,
                                              const Interrupt& interrupt, uint64_t first_number = 0,
                                              IdCounts* counts = nullptr) const;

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
