#include "server/spill/rocks_store.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "rocksdb/write_batch.h"
#include "table/index/shards.h"
#include "table/rows/cursor.h"

namespace parashard {
namespace {

// The table, the shard and the key, each big-endian, so that a shard's keys lie together in order.
class StoredKey {
 public:
  StoredKey(uint32_t table, uint32_t shard, Key key) {
    const uint64_t prefix = htobe64(uint64_t{table} << 32 | shard << 16);
    const uint64_t rest = htobe64(key);
    std::memcpy(bytes_.data(), &prefix, kPrefixBytes);
    std::memcpy(&bytes_[kPrefixBytes], &rest, sizeof(rest));
  }
  StoredKey(uint32_t table, Key key) : StoredKey(table, ShardOf(key), key) {}

  static Key KeyIn(const rocksdb::Slice& stored) {
    uint64_t rest = 0;
    std::memcpy(&rest, stored.data() + kPrefixBytes, sizeof(rest));
    return be64toh(rest);
  }

  rocksdb::Slice slice() const { return {bytes_.data(), bytes_.size()}; }

 private:
  static constexpr size_t kPrefixBytes = 6;

  std::array<char, kPrefixBytes + sizeof(Key)> bytes_;
};

// What all parts of one store share.
struct StoreContext {
  rocksdb::DB& db;
  uint32_t table;
  size_t row_size;
};

// A stored value is an entry without its key. This joins the two in an aligned buffer.
class EntryDecoder {
 public:
  explicit EntryDecoder(const StoreContext& context)
      : context_(context), buffer_(sizeof(Entry) / sizeof(float) + context.row_size) {}

  // Null if the value is of the wrong size.
  const Entry* Decode(Key key, const rocksdb::Slice& value) {
    char* bytes = reinterpret_cast<char*>(buffer_.data());
    const size_t size = sizeof(key) + value.size();
    if (size > buffer_.size() * sizeof(float)) return nullptr;
    std::memcpy(bytes, &key, sizeof(key));
    std::memcpy(bytes + sizeof(key), value.data(), value.size());
    const auto* entry = reinterpret_cast<const Entry*>(bytes);
    return entry->bytes(context_.row_size) == size ? entry : nullptr;
  }

  absl::Status WrongSizeError() const {
    return SpillStatus(context_.db.GetName(),
                       rocksdb::Status::Corruption("a row has the wrong size"));
  }

 private:
  const StoreContext& context_;
  std::vector<float> buffer_;
};

class RocksCursor final : public Cursor {
 public:
  RocksCursor(const StoreContext& context, const rocksdb::Snapshot* snapshot, uint32_t shard)
      : context_(context),
        decoder_(context),
        end_(context.table, shard + 1, 0),
        end_slice_(end_.slice()) {
    rocksdb::ReadOptions options;
    options.snapshot = snapshot;
    options.fill_cache = false;
    options.iterate_upper_bound = &end_slice_;
    iterator_.reset(context.db.NewIterator(options));
    iterator_->Seek(StoredKey(context.table, shard, 0).slice());
  }

  const Entry* Next() override {
    if (!iterator_->Valid() || is_malformed_) return nullptr;
    const Entry* entry = decoder_.Decode(StoredKey::KeyIn(iterator_->key()), iterator_->value());
    is_malformed_ = entry == nullptr;
    iterator_->Next();
    return entry;
  }

  absl::Status status() const override {
    return is_malformed_ ? decoder_.WrongSizeError()
                         : SpillStatus(context_.db.GetName(), iterator_->status());
  }

 private:
  const StoreContext& context_;
  EntryDecoder decoder_;
  const StoredKey end_;
  const rocksdb::Slice end_slice_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
  bool is_malformed_ = false;
};

class RocksView final : public ColdView {
 public:
  explicit RocksView(const StoreContext& context) : context_(context), snapshot_(&context.db) {}

  std::unique_ptr<Cursor> Read(uint32_t shard) const override {
    return std::make_unique<RocksCursor>(context_, pinned_, shard);
  }

 private:
  const StoreContext context_;
  rocksdb::ManagedSnapshot snapshot_;
  const rocksdb::Snapshot* const pinned_ = snapshot_.snapshot();
};

class RocksStore final : public ColdStore {
 public:
  RocksStore(const StoreContext& context, std::atomic<uint64_t>& lookups)
      : context_(context), lookups_(lookups) {}

  absl::Status Read(std::span<const Key> keys,
                    absl::FunctionRef<void(size_t, const Entry&)> found) override {
    lookups_.fetch_add(keys.size(), std::memory_order_relaxed);
    // Until it is released, each value holds on to the block that it lies in.
    constexpr size_t kBatch = 64;
    std::vector<StoredKey> stored;
    std::array<rocksdb::Slice, kBatch> slices;
    std::array<rocksdb::PinnableSlice, kBatch> values;
    std::array<rocksdb::Status, kBatch> statuses;
    EntryDecoder decoder(context_);
    stored.reserve(kBatch);
    for (size_t first = 0; first < keys.size(); first += kBatch) {
      const size_t count = std::min(kBatch, keys.size() - first);
      stored.clear();
      for (size_t i = 0; i < count; ++i) {
        slices[i] = stored.emplace_back(context_.table, keys[first + i]).slice();
      }
      context_.db.MultiGet({}, context_.db.DefaultColumnFamily(), count, slices.data(),
                           values.data(), statuses.data());
      for (size_t i = 0; i < count; ++i) {
        if (statuses[i].IsNotFound()) continue;
        PS_RETURN_IF_ERROR(SpillStatus(context_.db.GetName(), statuses[i]));
        const Entry* entry = decoder.Decode(keys[first + i], values[i]);
        if (entry == nullptr) return decoder.WrongSizeError();
        values[i].Reset();
        found(first + i, *entry);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Write(const EntryList& entries) override {
    // In order, each goes into the memtable next to the one before.
    const auto order = InStoredOrder(entries.view(), context_.row_size);
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    rocksdb::WriteBatch batch;
    for (const auto& [shard, key, entry] : order) {
      const StoredKey stored(context_.table, shard, key);
      const rocksdb::Slice value(reinterpret_cast<const char*>(entry) + sizeof(Key),
                                 entry->bytes(context_.row_size) - sizeof(Key));
      rocksdb::Status status = entry->kind == EntryKind::kDeletion
                                   ? batch.Delete(stored.slice())
                                   : batch.Put(stored.slice(), value);
      // A memtable takes a whole batch even if that overfills it.
      constexpr size_t kBatchBytes = 128 << 10;
      if (status.ok() &&
          (batch.GetDataSize() >= kBatchBytes || entry == std::get<2>(order.back()))) {
        status = context_.db.Write(options, &batch);
        batch.Clear();
      }
      PS_RETURN_IF_ERROR(SpillStatus(context_.db.GetName(), status));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<ColdView> View() override { return std::make_unique<RocksView>(context_); }

 private:
  const StoreContext context_;
  std::atomic<uint64_t>& lookups_;
};

}  // namespace

std::unique_ptr<ColdStore> NewRocksStore(rocksdb::DB& db, uint32_t table_id, size_t row_size,
                                         std::atomic<uint64_t>& lookups) {
  return std::make_unique<RocksStore>(StoreContext{db, table_id, row_size}, lookups);
}

absl::Status SpillStatus(const std::string& folder, const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return {status.IsCorruption() ? absl::StatusCode::kDataLoss : absl::StatusCode::kInternal,
          absl::StrCat("the spill in ", folder, ": ", status.ToString())};
}

}  // namespace parashard
