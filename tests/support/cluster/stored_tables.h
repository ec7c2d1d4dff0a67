#pragma once

#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "checkpoint/reader.h"
#include "common/random.h"
#include "communicator/client/table_client.h"
#include "tests/support/matchers.h"
#include "worker/checkpointing/saving.h"

// Fills tables, and looks at all that they hold by way of checkpoints.
namespace parashard {

// The bytes of each entry, by table and key.
using Contents = std::map<std::string, std::map<Key, std::string>>;

inline Contents ContentsOf(const std::string& folder) {
  PosixFileSystem files;
  const CheckpointReader reader = Must(CheckpointReader::Open(files, folder));
  Contents contents;
  for (size_t table = 0; table < reader.tables().size(); ++table) {
    const TableSpec& spec = reader.tables()[table];
    auto& entries = contents[spec.name];
    uint64_t rows = 0;
    Must(reader.Read(table, ShardRange(), [&](const Entry& entry) {
      entries[entry.key()].assign(reinterpret_cast<const char*>(&entry),
                                  entry.bytes(spec.row_size()));
      rows += entry.kind == EntryKind::kRow ? 1 : 0;
      return absl::OkStatus();
    }));
    EXPECT_EQ(rows, reader.CountRows(table));
  }
  return contents;
}

inline const Entry& AsEntry(const std::string& bytes) {
  return *reinterpret_cast<const Entry*>(bytes.data());
}

// Gives the version's folder.
inline std::string Save(TableClient& client, const std::string& folder, bool delta = false) {
  PosixFileSystem files;
  return Must(Must(PendingSave::Begin(client, files, folder, delta))->Commit({}));
}

inline absl::Status Load(TableClient& client, const std::string& folder) {
  PosixFileSystem files;
  PS_ASSIGN_OR_RETURN(const CheckpointReader reader, CheckpointReader::Open(files, folder));
  return ReplaceTables(client, &reader);
}

inline std::vector<Key> KeyRange(Key first, size_t count) {
  std::vector<Key> keys(count);
  std::iota(keys.begin(), keys.end(), first);
  return keys;
}

inline std::vector<float> Pulled(TableClient& client, const TableSpec& spec,
                                 const std::vector<Key>& keys,
                                 OnMissing missing = OnMissing::kInitialValue) {
  std::vector<float> weights(keys.size() * spec.dim);
  Must(client.Pull(TableKeys(spec, keys), missing, weights));
  return weights;
}

// Pushes the same gradient for each weight.
inline absl::Status PushAll(TableClient& client, const TableSpec& spec,
                            const std::vector<Key>& keys, float gradient) {
  return client.Push(TableKeys(spec, keys), std::vector<float>(keys.size() * spec.dim, gradient));
}

inline std::vector<Key> DrawKeys(Random& random, size_t count, uint64_t bound) {
  std::vector<Key> keys(count);
  for (Key& key : keys) key = random.Below(bound);
  return keys;
}

inline std::vector<float> DrawGradients(Random& random, size_t count) {
  std::vector<float> gradients(count);
  // Drawing each would take longer than the servers do.
  const size_t drawn = std::min<size_t>(count, 1009);
  for (size_t i = 0; i < drawn; ++i) gradients[i] = random.Uniform() - 0.5;
  for (size_t i = drawn; i < count; i += drawn)
    std::copy_n(gradients.data(), std::min(drawn, count - i), &gradients[i]);
  return gradients;
}

inline TableInfo InfoOf(TableClient& client, const TableSpec& spec) {
  for (const TableInfo& info : Must(client.Describe())) {
    if (info.spec.name == spec.name) return info;
  }
  throw std::runtime_error("there is no table " + spec.name);
}

}  // namespace parashard
