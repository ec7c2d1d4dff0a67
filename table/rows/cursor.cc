#include "table/rows/cursor.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "table/index/shards.h"

namespace parashard {
namespace {

using KeyedEntry = std::pair<Key, const Entry*>;

// A bucket sort, which takes linear time for keys that are spread evenly, as hashed ones are.
std::vector<KeyedEntry> SortByKey(const EntryList& entries) {
  Key least = UINT64_MAX;
  Key greatest = 0;
  entries.ForEach([&](const Entry& entry) {
    least = std::min(least, entry.key());
    greatest = std::max(greatest, entry.key());
  });
  std::vector<KeyedEntry> order(entries.size());
  if (order.empty()) return order;
  const int shift =
      std::max<int>(std::bit_width(greatest - least) - std::bit_width(order.size()), 0);
  std::vector<uint32_t> next(((greatest - least) >> shift) + 1);
  const auto next_of = [&](const Entry& entry) -> uint32_t& {
    return next[(entry.key() - least) >> shift];
  };
  entries.ForEach([&](const Entry& entry) { ++next_of(entry); });
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
  entries.ForEach([&](const Entry& entry) { order[next_of(entry)++] = {entry.key(), &entry}; });
  uint32_t begin = 0;
  for (const uint32_t end : next) {
    if (end > begin + 1)
      std::ranges::sort(order.begin() + begin, order.begin() + end, {}, &KeyedEntry::first);
    begin = end;
  }
  return order;
}

class SortedCursor final : public Cursor {
 public:
  explicit SortedCursor(EntryList entries)
      : entries_(std::move(entries)), order_(SortByKey(entries_)) {}

  const Entry* Next() override { return next_ < order_.size() ? order_[next_++].second : nullptr; }
  absl::Status status() const override { return absl::OkStatus(); }

 private:
  const EntryList entries_;
  const std::vector<KeyedEntry> order_;
  size_t next_ = 0;
};

class OverlayCursor final : public Cursor {
 public:
  OverlayCursor(std::unique_ptr<Cursor> newer, std::unique_ptr<Cursor> older)
      : newer_{std::move(newer)}, older_{std::move(older)} {}

  const Entry* Next() override {
    const Entry* newer = newer_.Peek();
    const Entry* older = older_.Peek();
    if (newer_.has_failed || older_.has_failed) return nullptr;
    newer_.is_used = newer != nullptr && (older == nullptr || newer->key() <= older->key());
    older_.is_used = older != nullptr && (newer == nullptr || older->key() <= newer->key());
    return newer_.is_used ? newer : older;
  }

  absl::Status status() const override {
    return newer_.has_failed ? newer_.cursor->status() : older_.cursor->status();
  }

 private:
  struct Side {
    const Entry* Peek() {
      if (!std::exchange(is_used, false)) return head;
      head = cursor->Next();
      has_failed = head == nullptr && !cursor->status().ok();
      return head;
    }

    std::unique_ptr<Cursor> cursor;
    const Entry* head = nullptr;
    bool is_used = true;
    bool has_failed = false;
  };

  Side newer_;
  Side older_;
};

class FilterCursor final : public Cursor {
 public:
  FilterCursor(std::unique_ptr<Cursor> cursor, std::function<bool(const Entry&)> keep)
      : cursor_(std::move(cursor)), keep_(std::move(keep)) {}

  const Entry* Next() override {
    const Entry* entry = cursor_->Next();
    while (entry != nullptr && !keep_(*entry)) entry = cursor_->Next();
    return entry;
  }
  absl::Status status() const override { return cursor_->status(); }

 private:
  const std::unique_ptr<Cursor> cursor_;
  const std::function<bool(const Entry&)> keep_;
};

}  // namespace

std::vector<std::tuple<uint32_t, Key, const Entry*>> InStoredOrder(std::string_view entries,
                                                                   size_t row_size) {
  std::vector<std::tuple<uint32_t, Key, const Entry*>> order;
  // Exact if all are rows.
  order.reserve(entries.size() / (sizeof(Entry) + row_size * sizeof(float)));
  for (size_t offset = 0; offset < entries.size();) {
    const auto* entry = reinterpret_cast<const Entry*>(&entries[offset]);
    order.emplace_back(ShardOf(entry->key()), entry->key(), entry);
    offset += entry->bytes(row_size);
  }
  std::ranges::sort(order);
  return order;
}

std::unique_ptr<Cursor> Sorted(EntryList entries) {
  return std::make_unique<SortedCursor>(std::move(entries));
}

std::unique_ptr<Cursor> Overlay(std::unique_ptr<Cursor> newer, std::unique_ptr<Cursor> older) {
  return std::make_unique<OverlayCursor>(std::move(newer), std::move(older));
}

std::unique_ptr<Cursor> Filter(std::unique_ptr<Cursor> cursor,
                               std::function<bool(const Entry&)> keep) {
  return std::make_unique<FilterCursor>(std::move(cursor), std::move(keep));
}

}  // namespace parashard
