#include "server/spill/spill.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/os/cores.h"
#include "rocksdb/cache.h"
#include "rocksdb/db.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/listener.h"
#include "rocksdb/table.h"
#include "rocksdb/utilities/checkpoint.h"
#include "server/spill/rocks_store.h"
#include "server/spill/unsynced_env.h"

namespace parashard {
namespace {

// RocksDB would otherwise hold writes back until the disk has space again.
class FailOnError final : public rocksdb::EventListener {
 public:
  FailOnError(std::string folder, Cancellation& failure)
      : folder_(std::move(folder)), failure_(failure) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason, rocksdb::Status* error) override {
    failure_.Check(SpillStatus(folder_, *error));
  }
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason, rocksdb::Status,
                            bool* auto_recovery) override {
    *auto_recovery = false;
  }

 private:
  const std::string folder_;
  Cancellation& failure_;
};

// Reads are of single small rows that seldom come again, and floats do not compress.
rocksdb::Options OptionsFor(uint64_t memory) {
  rocksdb::Options options;
  options.env = UnsyncedEnv();
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.avoid_flush_during_shutdown = true;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.keep_log_file_num = 2;
  options.max_log_file_size = 1 << 20;
  options.stats_dump_period_sec = 0;
  options.db_host_id = "";
  options.max_manifest_file_size = 4 << 20;

  options.write_buffer_size = std::clamp<uint64_t>(memory / 6, 64 << 10, 64 << 20);
  options.max_write_buffer_number = 2;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.memtable_whole_key_filtering = true;
  // Evicted keys are spread over the whole range, so levels would rewrite each many times.
  options.compaction_style = rocksdb::kCompactionStyleUniversal;
  options.level0_file_num_compaction_trigger = 6;
  options.compaction_options_universal.max_size_amplification_percent = 100;
  options.compaction_options_universal.allow_trivial_move = true;
  options.target_file_size_base = 256 << 20;
  // The spills of all partitions share these threads.
  options.max_background_jobs = std::clamp(UsableCores(), 3, 16);
  options.max_file_opening_threads = 1;
  options.compaction_readahead_size = 256 << 10;
  // Most keys are in the last level, so its filters would cost much and save little.
  options.optimize_filters_for_hits = true;

  // Indexes and filters are partitioned and cached, so a row on disk costs no memory.
  rocksdb::BlockBasedTableOptions table;
  rocksdb::LRUCacheOptions cache;
  cache.capacity = memory - std::min<uint64_t>(memory / 2, 2 * options.write_buffer_size);
  cache.num_shard_bits = std::clamp<int>(std::bit_width(cache.capacity >> 21), 0, 6);
  cache.high_pri_pool_ratio = 0.95;
  table.block_cache = cache.MakeSharedCache();
  table.block_restart_interval = 8;
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(7));
  // The stored format fixes this version, whatever RocksDB's default is.
  table.format_version = 6;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Spill>> Spill::Open(const std::string& folder, uint64_t memory,
                                                   Cancellation& failure) {
  rocksdb::Options options = OptionsFor(memory);
  options.listeners.push_back(std::make_shared<FailOnError>(folder, failure));
  std::unique_ptr<rocksdb::DB> db;
  PS_RETURN_IF_ERROR(SpillStatus(folder, rocksdb::DB::Open(options, folder, &db)));
  return std::unique_ptr<Spill>(new Spill(std::move(db)));
}

Spill::Spill(std::unique_ptr<rocksdb::DB> db) : db_(std::move(db)) {}

Spill::~Spill() = default;

std::unique_ptr<ColdStore> Spill::StoreOf(uint32_t table_id, size_t row_size) {
  return NewRocksStore(*db_, table_id, row_size, lookups_);
}

absl::Status Spill::Pin(const std::string& folder) {
  rocksdb::Checkpoint* created = nullptr;
  PS_RETURN_IF_ERROR(SpillStatus(folder, rocksdb::Checkpoint::Create(db_.get(), &created)));
  const std::unique_ptr<rocksdb::Checkpoint> checkpoint(created);
  return SpillStatus(folder, checkpoint->CreateCheckpoint(folder));
}

uint64_t Spill::file_bytes() const {
  uint64_t bytes = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &bytes);
  return bytes;
}

absl::Status Spill::Verify() { return SpillStatus(db_->GetName(), db_->VerifyChecksum()); }

}  // namespace parashard
