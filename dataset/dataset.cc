#include "dataset/dataset.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

// Loads one file. Any number of threads may call Work: they read chunks one at a time, and parse
// them in parallel.
class FileLoad {
 public:
  struct Context {
    const LoadOptions& options;
    // Ends the whole load at its first error.
    Cancellation stop;
    std::atomic<uint64_t> bad_rows{0};
    std::atomic<uint64_t> bytes{0};
  };

  explicit FileLoad(FileShare share) : share_(std::move(share)) {}

  void Work(Context& context) {
    const uint64_t allowed = context.options.max_bad_rows;
    while (std::optional<ParseTask> task = NextTask(context)) {
      ParsedChunk parsed = task->reader->Parse(task->chunk, allowed);
      const bool too_many = (context.bad_rows += parsed.bad_row_count) > allowed;
      if (too_many) context.stop.Cancel(absl::CancelledError("there are too many bad rows"));
      const uint64_t bytes = context.bytes +=
          BytesToTrainOn(parsed.samples) +
          (context.options.adds_buckets
               ? parsed.samples.dense.size() * (sizeof(Key) + sizeof(uint32_t))
               : 0);
      if (bytes > context.options.max_bytes) context.stop.Cancel(TooLargeToLoad());
      const std::lock_guard lock(results_mutex_);
      chunks_.emplace(task->index, std::move(parsed));
    }
  }

  // Call these only after every call of Work has returned.
  const FileShare& share() const { return share_; }
  const std::string& path() const { return share_.file.path; }
  const std::optional<Schema>& schema() const { return schema_; }
  std::map<size_t, ParsedChunk>& chunks() { return chunks_; }

 private:
  struct ParseTask {
    std::shared_ptr<const FileReader> reader;
    Chunk chunk;
    size_t index;
  };

  std::optional<ParseTask> NextTask(Context& context) {
    const std::lock_guard lock(reading_mutex_);
    if (ended_ || !context.stop.status().ok()) return std::nullopt;
    absl::StatusOr<std::optional<Chunk>> chunk = ReadChunk(context);
    if (chunk.ok() && *chunk) return ParseTask{reader_, **std::move(chunk), chunks_read_++};
    if (!chunk.ok()) context.stop.Cancel(chunk.status());
    ended_ = true;
    reader_.reset();
    return std::nullopt;
  }

  absl::StatusOr<std::optional<Chunk>> ReadChunk(const Context& context) {
    if (reader_ == nullptr) {
      PS_ASSIGN_OR_RETURN(reader_, FileReader::Open(share_, context.options.read, context.stop));
      if (reader_ == nullptr) return std::nullopt;
      schema_ = reader_->schema();
    }
    return reader_->Next();
  }

  const FileShare share_;
  std::mutex reading_mutex_;
  std::shared_ptr<FileReader> reader_;
  std::optional<Schema> schema_;
  size_t chunks_read_ = 0;
  bool ended_ = false;
  std::mutex results_mutex_;
  std::map<size_t, ParsedChunk> chunks_;
};

}  // namespace

absl::StatusOr<Dataset> Dataset::Load(const std::vector<FileShare>& shares,
                                      const LoadOptions& options,
                                      const Cancellation& cancellation) {
  FileLoad::Context context{options};
  const Cancellation::Subscription forward(
      cancellation, [&](const absl::Status& reason) { context.stop.Cancel(reason); });
  std::deque<FileLoad> loads(shares.begin(), shares.end());

  // Each file gets a thread of its own first. Threads left over then help with the last files.
  const size_t helpers = options.threads - 1;
  const size_t tail = std::min<size_t>(loads.size(), options.threads);
  ThreadPool(options.threads).ParallelFor(loads.size() + helpers * tail, [&](size_t task) {
    const size_t file =
        task < loads.size() ? task : loads.size() - 1 - (task - loads.size()) % tail;
    loads[file].Work(context);
  });

  Dataset dataset;
  const FileLoad* first = nullptr;
  for (FileLoad& load : loads) {
    if (!load.schema()) continue;
    if (first == nullptr) first = &load;
    PS_RETURN_IF_ERROR(
        CheckSameColumns(load.path(), *load.schema(), first->path(), *first->schema()));
    Origin& origin = dataset.origins.emplace_back(load.share());
    for (auto& [index, chunk] : load.chunks()) {
      PS_RETURN_IF_ERROR(options.CheckBadRows(dataset.bad_row_count, chunk));
      origin.samples += chunk.samples.size();
      dataset.Add(std::move(chunk));
    }
  }
  PS_RETURN_IF_ERROR(context.stop.status());
  if (first != nullptr) dataset.schema = first->schema();
  return dataset;
}

void Dataset::Add(ParsedChunk chunk) {
  constexpr size_t kBadRowsShown = 3;
  bad_row_count += chunk.bad_row_count;
  for (std::string& row : chunk.bad_rows) {
    if (first_bad_rows.size() < kBadRowsShown) first_bad_rows.push_back(std::move(row));
  }
  continuous_slots.insert(chunk.continuous_slots.begin(), chunk.continuous_slots.end());
  if (chunk.samples.size() > 0) blocks.push_back(std::move(chunk.samples));
}

uint64_t Dataset::SizeOf(std::span<const Samples> blocks) {
  uint64_t total = 0;
  for (const Samples& block : blocks) total += block.size();
  return total;
}

std::vector<SampleRef> Dataset::Order(std::span<const Samples> blocks,
                                      std::optional<uint64_t> seed) {
  std::vector<SampleRef> order;
  order.reserve(SizeOf(blocks));
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (uint32_t row = 0; row < blocks[block].size(); ++row) order.push_back({block, row});
  }
  if (seed) Random(*seed).Shuffle<SampleRef>(order);
  return order;
}

// A stable radix sort, with as many buckets as samples. The first pass sorts by groups of buckets,
// so that the second stays in the cache.
std::vector<SampleRef> Dataset::HashedOrder(std::span<const Samples> blocks,
                                            std::span<const Origin> origins, uint64_t seed) {
  std::vector<SampleRef> order(SizeOf(blocks));
  const auto for_each_sample = [&](auto visit) {
    SampleRef next{0, 0};
    for (const auto& [share, samples] : origins) {
      const uint64_t file_seed = Mix(seed + share.file_index);
      for (uint64_t i = 0; i < samples; ++i) {
        Random random(file_seed + share.RecordInFile(i) * kGoldenRatio);
        visit(random.Below(order.size()), next);
        if (++next.row == blocks[next.block].size()) next = {next.block + 1, 0};
      }
    }
  };
  constexpr uint64_t kGroup = 1 << 14;
  std::vector<uint64_t> next(order.size() / kGroup + 1);
  for_each_sample([&](uint64_t bucket, SampleRef) { ++next[bucket / kGroup]; });
  std::exclusive_scan(next.begin(), next.end(), next.begin(), uint64_t{0});
  std::vector<uint16_t> buckets(order.size());  // Within their groups.
  for_each_sample([&](uint64_t bucket, SampleRef sample) {
    const uint64_t place = next[bucket / kGroup]++;
    order[place] = sample;
    buckets[place] = bucket % kGroup;
  });
  std::vector<SampleRef> group;
  std::vector<uint32_t> starts;
  uint64_t begin = 0;
  for (const uint64_t end : next) {
    group.assign(order.data() + begin, order.data() + end);
    starts.assign(kGroup, 0);
    for (uint64_t i = begin; i < end; ++i) ++starts[buckets[i]];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (uint64_t i = begin; i < end; ++i) order[begin + starts[buckets[i]]++] = group[i - begin];
    begin = end;
  }
  return order;
}

constexpr char kTooLargePayload[] = "parashard/too-large-to-load";

absl::Status TooLargeToLoad() {
  absl::Status status = absl::ResourceExhaustedError("the samples do not fit in memory");
  status.SetPayload(kTooLargePayload, absl::Cord());
  return status;
}

bool IsTooLargeToLoad(const absl::Status& status) {
  return status.GetPayload(kTooLargePayload).has_value();
}

// Two epochs' orders, and the buckets that the next one is made with.
uint64_t BytesToTrainOn(const Samples& samples) {
  return samples.bytes() + samples.size() * (2 * sizeof(SampleRef) + sizeof(uint64_t));
}

absl::Status CheckSameColumns(const std::string& path, const Schema& schema,
                              const std::string& first_path, const Schema& first) {
  const std::optional<std::string> difference = schema.DifferenceFrom(first);
  if (!difference) return absl::OkStatus();
  return Invalid(path, ": unlike ", first_path, ", it ", *difference,
                 ". To use only some columns, list them in data.sparse.");
}

absl::Status LoadOptions::CheckBadRows(uint64_t earlier_bad_rows, const ParsedChunk& chunk) const {
  if (earlier_bad_rows + chunk.bad_row_count <= max_bad_rows) return absl::OkStatus();
  const std::string& description = chunk.bad_rows.back();
  if (max_bad_rows == 0) {
    return Invalid(description, ".\nFix the line, or set ", limit_name, " to skip such rows.");
  }
  return Invalid(description, ".\nThere are more bad rows than the ", WithCommas(max_bad_rows),
                 " that ", limit_name, " allows.");
}

}  // namespace parashard
