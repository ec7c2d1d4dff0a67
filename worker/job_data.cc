#include "worker/job_data.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "dataset/schema_codec.h"
#include "worker/data_checks.h"

namespace parashard {
namespace {

// The sum of a hash of each sample. Checkpoints hold it, so it must not change.
uint64_t DigestOf(const Samples& block) {
  const size_t columns = block.size() == 0 ? 0 : block.dense.size() / block.size();
  uint64_t sum = 0;
  for (size_t row = 0; row < block.size(); ++row) {
    uint64_t hash = 0;
    const auto add = [&](uint64_t word) { hash = (std::rotl(hash, 23) ^ word) * kGoldenRatio; };
    const auto add_float = [&](float value) { add(std::bit_cast<uint32_t>(value)); };
    add_float(block.labels[row]);
    add_float(block.weights[row]);
    for (size_t column = 0; column < columns; ++column)
      add_float(block.dense[row * columns + column]);
    for (size_t cell = row * block.slot_count; cell < (row + 1) * block.slot_count; ++cell) {
      add(block.offsets[cell + 1] - block.offsets[cell]);
      for (size_t i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i) {
        add(block.ids[i]);
        add_float(block.id_weight(i));
      }
    }
    sum += Mix(hash);
  }
  return sum;
}

// What one call of JobData::Load works with.
struct Loader {
  absl::StatusOr<Dataset> LoadShare(const std::vector<DataFile>& files,
                                    const ReadOptions& read) const {
    const Role& role = membership.role();
    // A pipe command runs once for each file, and need not give the same lines twice.
    const auto shares = ShareFiles(files, role.rank, role.trainer_count, !read.has_pipe());
    PS_ASSIGN_OR_RETURN(Dataset dataset,
                        Dataset::Load(shares, {read, job.max_bad_rows, threads}, cancellation));
    for (const std::string& row : dataset.first_bad_rows) log("skipped " + row);
    return dataset;
  }

  // A trainer with no data learns the schema here.
  absl::StatusOr<Schema> AgreeOnSchema(const Dataset& train) const {
    const Buffer own = train.schema ? Pack(EncodeSchema(*train.schema)) : Buffer();
    PS_ASSIGN_OR_RETURN(const auto all, membership.Gather("load the training data", own.view()));
    std::optional<Schema> agreed;
    size_t first = 0;
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].empty()) continue;
      PS_ASSIGN_OR_RETURN(const auto encoded,
                          Unpack<proto::FeatureSchemaT>(Buffer::CopyOf(all[rank]), "a schema"));
      const Schema schema = DecodeSchema(encoded);
      if (!agreed) {
        agreed = schema;
        first = rank;
      } else if (const auto difference = schema.DifferenceFrom(*agreed)) {
        return Invalid("the data of trainer ", rank, " (", FirstFileOf(rank),
                       "), unlike that of trainer ", first, " (", FirstFileOf(first), "), ",
                       *difference, ". To use only some columns, list them in data.sparse.");
      }
    }
    if (!agreed) return NoSamples("data.train");
    return *std::move(agreed);
  }

  std::string FirstFileOf(uint32_t rank) const {
    const auto shares =
        ShareFiles(files.train, rank, membership.role().trainer_count, !job.read.has_pipe());
    return shares.empty() ? "no file" : shares[0].file.path + (shares.size() > 1 ? ", ..." : "");
  }

  absl::Status NoSamples(std::string_view key) const {
    return Invalid("the files of ", key, " hold no samples",
                   job.read.has_pipe() ? ", or data.pipe_command prints none" : "");
  }

  // Checks the whole job's data, and gives its number of training samples.
  absl::StatusOr<uint64_t> Count(const JobData& data) const {
    double positives = 0;
    for (const Samples& block : data.train.blocks)
      positives += std::ranges::count(block.labels, 1.0F);
    const std::vector<double> own = {
        static_cast<double>(data.train.size()), static_cast<double>(data.test.size()),
        static_cast<double>(data.train.bad_row_count + data.test.bad_row_count), positives,
        data.train.size() == 0 ? 1.0 : 0.0};
    PS_ASSIGN_OR_RETURN(const std::vector<double> sums, membership.Sum("load the test data", own));
    const std::vector<uint64_t> totals(sums.begin(), sums.end());
    const uint64_t train = totals[0], test = totals[1], bad = totals[2], positive = totals[3],
                   idle = totals[4];
    if (bad > job.max_bad_rows) {
      return Invalid("the data has ", Counted(bad, "bad row"), ", more than the ",
                     WithCommas(job.max_bad_rows), " that data.max_bad_rows allows");
    }
    if (train == 0) return NoSamples("data.train");
    if (test == 0 && !job.test.empty()) return NoSamples("data.test");
    if (job.model.loss == Loss::kLogistic && job.read.format.positive && positive == 0) {
      return Invalid("no training sample has the label ", Quoted(*job.read.format.positive),
                     " that data.positive names");
    }
    if (membership.role().rank != 0) return train;
    log(absl::StrCat("loaded ", Counted(train, "training sample"), " from ",
                     Counted(files.train.size(), "file"),
                     test > 0 ? " and " + Counted(test, "test sample") : "", ", with ",
                     Counted(data.schema.slots.size(), "slot"), " and ",
                     Counted(data.schema.dense.size(), "dense column"),
                     bad > 0 ? "; skipped " + Counted(bad, "bad row") : ""));
    if (idle > 0 && job.read.has_pipe()) {
      log(absl::StrCat(Counted(idle, "trainer"),
                       " will be idle: with a pipe command, each file goes to one trainer"));
    }
    return train;
  }

  absl::Status Survey(ThreadPool& pool, JobData& data) const {
    std::atomic<uint64_t> digest = 0;
    pool.ParallelFor(data.train.blocks.size(),
                     [&](size_t block) { digest += DigestOf(data.train.blocks[block]); });
    const std::array<uint64_t, 2> own = {data.train.size(), digest};
    PS_ASSIGN_OR_RETURN(const auto all,
                        membership.Gather("survey the data", Buffer::CopyOf<uint64_t>(own).view()));
    for (const std::string& bytes : all) {
      std::array<uint64_t, 2> share{};
      bytes.copy(reinterpret_cast<char*>(share.data()), sizeof(share));
      data.largest_share = std::max(data.largest_share, share[0]);
      data.digest += share[1];
    }
    return absl::OkStatus();
  }

  const Job& job;
  const JobFiles& files;
  int threads;
  Membership& membership;
  const Cancellation& cancellation;
  const Logger& log;
};

}  // namespace

absl::StatusOr<JobFiles> JobFiles::Find(const Job& job) {
  JobFiles files;
  PS_ASSIGN_OR_RETURN(files.train, At("data.train", FindFiles(job.train, job.folder)));
  PS_ASSIGN_OR_RETURN(files.test, At("data.test", FindFiles(job.test, job.folder)));
  return files;
}

absl::StatusOr<JobData> JobData::Load(const Job& job, const JobFiles& files, const ModelCard* model,
                                      int threads, Membership& membership,
                                      const Cancellation& cancellation, const Logger& log) {
  const Loader loader{job, files, threads, membership, cancellation, log};
  JobData data;
  PS_ASSIGN_OR_RETURN(data.train, loader.LoadShare(files.train, job.read));
  PS_ASSIGN_OR_RETURN(data.schema, loader.AgreeOnSchema(data.train));
  if (const auto difference =
          model != nullptr ? data.schema.DifferenceFrom(model->schema) : std::nullopt) {
    return Invalid("the training data, unlike that of the model to start from, ", *difference);
  }
  // Read now, so that a fault in the test data shows before hours of training, not after.
  PS_ASSIGN_OR_RETURN(data.test, loader.LoadShare(files.test, job.read.Expecting(data.schema)));
  PS_ASSIGN_OR_RETURN(data.train_samples, loader.Count(data));
  if (const auto& positive = job.read.format.positive;
      positive && job.model.loss == Loss::kLogistic) {
    PS_RETURN_IF_ERROR(CheckOtherLabels(*positive, data.train, data.test, membership, log));
  }
  if (const auto note = NoteSharedIds(data.schema, data.train); note && membership.role().rank == 0)
    log(*note);

  PS_ASSIGN_OR_RETURN(
      const std::vector<double> moments,
      membership.Sum("measure the dense columns",
                     DenseScaler::Moments(data.train.blocks, data.schema.dense.size())));
  data.scaler = model != nullptr ? model->scaler : DenseScaler::FromMoments(moments);
  ThreadPool pool(threads);
  PS_RETURN_IF_ERROR(loader.Survey(pool, data));
  for (Dataset* dataset : {&data.train, &data.test}) {
    pool.ParallelFor(dataset->blocks.size(),
                     [&](size_t block) { data.scaler.Apply(dataset->blocks[block]); });
  }
  return data;
}

}  // namespace parashard
