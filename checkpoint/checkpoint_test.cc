#include <filesystem>
#include <map>
#include <vector>

#include "checkpoint/reader.h"
#include "checkpoint/versions.h"
#include "common/random.h"
#include "table/spec_codec.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Rows = std::map<Key, std::vector<float>>;

// Every step that could fail does, once `steps_left` have passed.
class FailingFiles final : public PosixFileSystem {
 public:
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override {
    PS_RETURN_IF_ERROR(Step());
    return PosixFileSystem::Create(path);
  }
  absl::Status SyncFolder(const std::string&) override { return Step(); }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    PS_RETURN_IF_ERROR(Step());
    return PosixFileSystem::Rename(from, to);
  }

  int steps_left = 1'000'000;

 private:
  absl::Status Step() {
    return steps_left-- > 0 ? absl::OkStatus() : absl::ResourceExhaustedError("disk full");
  }
};

class CheckpointTest : public testing::Test {
 protected:
  CheckpointTest() { Train(); }

  void Train() {
    std::vector<Key> keys = {0, ~Key{0}};
    while (keys.size() < 3000) keys.push_back(random_.Below(2500));
    std::vector<float> gradients(keys.size() * 3);
    for (float& g : gradients) g = random_.Normal();
    table_.Push(keys, gradients);
  }

  absl::Status Save(uint32_t servers) {
    PS_ASSIGN_OR_RETURN(const NewVersion version, BeginVersion(files_, folder_));
    proto::ManifestT manifest;
    manifest.tables.push_back(EncodeSpec(table_.spec()));
    for (uint32_t server = 0; server < servers; ++server) {
      PS_ASSIGN_OR_RETURN(auto part, WritePart(files_, version.folder, table_, 0,
                                               ShardMap{servers}.ShardsOf(server)));
      manifest.parts.push_back(std::make_unique<proto::PartT>(std::move(part)));
    }
    return CommitVersion(files_, version, std::move(manifest));
  }

  absl::StatusOr<Rows> Load(uint32_t servers) {
    PS_ASSIGN_OR_RETURN(const CheckpointReader reader, CheckpointReader::Open(files_, folder_));
    EXPECT_EQ(reader.tables(), std::vector{table_.spec()});
    Table loaded(table_.spec());
    for (uint32_t server = 0; server < servers; ++server) {
      const ShardRange shards = ShardMap{servers}.ShardsOf(server);
      PS_RETURN_IF_ERROR(reader.ReadRows(0, shards, [&](auto keys, auto rows) {
        EXPECT_TRUE(shards.contains(ShardOf(keys[0])));
        loaded.Import(keys, rows);
        return absl::OkStatus();
      }));
    }
    return RowsOf(loaded);
  }

  static Rows RowsOf(const Table& table) {
    Rows rows;
    for (uint32_t shard = 0; shard < kShardCount; ++shard) {
      for (const Key key : table.KeysOf(shard)) {
        rows[key].resize(table.spec().row_size());
        table.Export({&key, 1}, rows[key]);
      }
    }
    return rows;
  }

  ScratchFolder scratch_;
  const std::string folder_ = scratch_ / "model";
  FailingFiles files_;
  Random random_{0};
  Table table_{{"t", 3, Optimizer::Default(OptimizerKind::kAdam), Initializer::Normal(0, 1, 5)}};
};

TEST_F(CheckpointTest, KeepsWeightsAndStateOnAnyNumberOfServers) {
  Must(Save(3));
  for (const uint32_t servers : {1, 3, 5}) EXPECT_EQ(Must(Load(servers)), RowsOf(table_));
}

TEST_F(CheckpointTest, ASaveThatFailsAtAnyStepLeavesOneWholeVersionOrTheOther) {
  EXPECT_TRUE(FailsWith(Load(1), "no finished checkpoint", folder_));
  Must(Save(2));
  const Rows before = RowsOf(table_);
  Train();
  int kept_old = 0;
  absl::Status saved = Invalid("not yet");
  for (int steps = 0; !saved.ok(); ++steps) {
    files_.steps_left = steps;
    saved = Save(2);
    const Rows loaded = Must(Load(1));
    kept_old += loaded == before ? 1 : 0;
    EXPECT_TRUE(loaded == RowsOf(table_) || (loaded == before && !saved.ok()));
  }
  EXPECT_EQ(kept_old, 5);  // Two parts, the manifest, the sync before its rename, and the rename.
}

TEST_F(CheckpointTest, RefusesADamagedFileByName) {
  Must(Save(2));
  for (const char* name : {"manifest", "table-0.shards-0512-1023"}) {
    const std::string path = folder_ + "/version-000001/" + name;
    const std::string whole = Must(files_.ReadFile(path));
    for (const size_t at :
         {size_t{0}, size_t{13}, size_t{16}, whole.size() / 2, whole.size() - 1}) {
      std::string altered = whole;
      altered[at] ^= 1;
      Must(files_.WriteFile(path, altered));
      EXPECT_TRUE(FailsWith(Load(1), path, "damaged")) << at;
      Must(files_.WriteFile(path, whole.substr(0, at)));
      EXPECT_TRUE(FailsWith(Load(1), path, "damaged")) << at;
    }
    std::string newer = whole;
    newer[8] = 2;
    Must(files_.WriteFile(path, newer));
    EXPECT_TRUE(FailsWith(Load(1), path, "format 2", "newer release"));
    Must(files_.WriteFile(path, whole));
  }
  std::filesystem::remove(folder_ + "/version-000001/table-0.shards-0000-0511");
  EXPECT_TRUE(FailsWith(Load(1), "table-0.shards-0000-0511", "No such file"));
}

TEST_F(CheckpointTest, FindsTheNewestVersionOrTheOneNamed) {
  Must(Save(1));
  Must(Save(1));
  scratch_.Write("model/notes.txt", "");
  EXPECT_EQ(Must(FindLatestVersion(files_, folder_)), folder_ + "/version-000002");
  EXPECT_EQ(Must(FindLatestVersion(files_, folder_ + "/version-000001")),
            folder_ + "/version-000001");
}

}  // namespace
}  // namespace parashard
