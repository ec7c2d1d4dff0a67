#include <filesystem>
#include <map>

#include "checkpoint/chains.h"
#include "checkpoint/convert/builder.h"
#include "checkpoint/convert/safetensors.h"
#include "checkpoint/format.h"
#include "checkpoint/part.h"
#include "checkpoint/reader.h"
#include "common/random.h"
#include "table/spec_codec.h"
#include "tests/support/fakes.h"
#include "tests/support/faulty_files.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Rows = std::map<Key, float>;

struct Row {
  Entry entry;
  float weight;
};

class CheckpointTest : public testing::Test {
 protected:
  CheckpointTest() { Train(); }

  void Train() {
    for (const Key key : {Key{0}, ~Key{0}}) rows_[key] = random_.Normal();
    for (int i = 0; i < 20; ++i) rows_[random_.Next()] = random_.Normal();
  }

  absl::Status Save() {
    PS_ASSIGN_OR_RETURN(const auto builder, CheckpointBuilder::Begin(files_, folder_));
    PS_RETURN_IF_ERROR(builder->BeginTable({"t", 1}));
    for (const auto& [key, weight] : rows_) {
      const Row row{Entry::Of(key, EntryKind::kRow), weight};
      PS_RETURN_IF_ERROR(builder->Add(row.entry));
    }
    PS_RETURN_IF_ERROR(builder->EndTable().status());
    return builder->Commit(0).status();
  }

  absl::StatusOr<Rows> Load() {
    PS_ASSIGN_OR_RETURN(const CheckpointReader reader, CheckpointReader::Open(files_, folder_));
    Rows rows;
    PS_RETURN_IF_ERROR(reader.Read(0, ShardRange(), [&](const Entry& entry) {
      rows[entry.key()] = entry.values()[0];
      return absl::OkStatus();
    }));
    return rows;
  }

  // A version with no tables.
  void SaveEmpty(uint64_t parent) {
    const NewVersion version = Must(BeginVersion(files_, folder_));
    proto::ManifestT manifest;
    manifest.id = version.number;
    manifest.parent = manifest.parent_id = parent;
    Must(CommitVersion(files_, version, std::move(manifest)));
  }

  // A version with the right checksums, whatever `rows` are and `edit` does.
  void Forge(const std::vector<Row>& rows, const std::function<void(proto::ManifestT&)>& edit) {
    const NewVersion version = Must(BeginVersion(files_, folder_));
    const std::string_view block(reinterpret_cast<const char*>(rows.data()),
                                 rows.size() * sizeof(Row));
    Must(files_.WriteFile(version.draft + "/part", absl::StrCat(FileHeader(kPartMagic, 1), block)));
    proto::ManifestT manifest;
    manifest.tables.push_back(EncodeSpec({"t", 1}));
    manifest.parts.push_back(std::make_unique<proto::PartT>(
        proto::PartT{.shard_end = kShardCount,
                     .file = "part",
                     .size = kFileHeaderBytes + block.size(),
                     .blocks = {proto::Block(kFileHeaderBytes, ShardOf(rows[0].entry.key()),
                                             block.size(), Checksum(block))},
                     .table_rows = rows.size()}));
    if (edit) edit(manifest);
    Must(CommitVersion(files_, version, std::move(manifest)));
  }

  std::vector<std::string> Listed() {
    std::vector<std::string> names = Must(files_.List(folder_));
    std::ranges::sort(names);
    return names;
  }

  const ScratchFolder scratch_;
  const std::string folder_ = scratch_ / "model";
  FaultyFiles files_;
  Random random_{1};
  Rows rows_;
};

TEST_F(CheckpointTest, ASaveThatStopsAnywhereLeavesAWholeVersionEvenAfterAPowerCut) {
  Must(Save());
  Rows before = rows_;
  // Its first few hundred writes are to the builder's buckets.
  int kept_old = 0;
  for (uint64_t writes = 0;; writes += writes < 520 ? 130 : 1) {
    Train();
    files_.DieAfter(writes);
    const bool saved = Save().ok();
    files_.Heal();
    files_.CutPower(random_);
    const Rows loaded = Must(Load());
    ASSERT_TRUE(loaded == rows_ || (loaded == before && !saved)) << writes;
    kept_old += loaded == before ? 1 : 0;
    if (saved) break;
    rows_ = before = loaded;
  }
  EXPECT_GT(kept_old, 20);
}

TEST_F(CheckpointTest, RefusesADamagedFileByName) {
  Must(Save());
  for (const char* name : {"manifest", "table-0.shards-0000-1023"}) {
    const std::string path = folder_ + "/version-000001/" + name;
    const std::string whole = Must(files_.ReadFile(path));
    for (size_t at = 0; at < whole.size(); at += at < 20 ? 1 : 7) {
      std::string altered = whole;
      altered[at] ^= 1;
      Must(files_.WriteFile(path, altered));
      EXPECT_TRUE(FailsWith(Load(), path)) << at;
      Must(files_.WriteFile(path, whole.substr(0, at)));
      EXPECT_TRUE(FailsWith(Load(), path, "damaged")) << at;
    }
    std::string newer = whole;
    newer[8] = 3;
    Must(files_.WriteFile(path, newer));
    EXPECT_TRUE(FailsWith(Load(), path, "format 3", "newer release"));
    Must(files_.Remove(path));
    EXPECT_TRUE(FailsWith(Load(), path, "No such file"));
    Must(files_.WriteFile(path, whole));
  }
  EXPECT_EQ(Must(Load()), rows_);
}

TEST_F(CheckpointTest, RefusesWhatNoWriterWritesThoughItsChecksumsAreRight) {
  Row row{Entry::Of(7, EntryKind::kRow), 1};
  Forge({row}, nullptr);
  EXPECT_EQ(Must(Load()), (Rows{{7, 1}}));
  Forge({row, row}, nullptr);
  EXPECT_TRUE(FailsWith(Load(), "part is damaged", "key 7 is repeated"));
  EXPECT_TRUE(FailsWith(ChainChecker(files_, ChainChecker::Scope::kAllBytes)
                            .Check(Must(ListVersions(files_, folder_)).back()),
                        "key 7"));
  Forge({row}, [](proto::ManifestT& manifest) { manifest.tables.push_back(EncodeSpec({"t", 2})); });
  EXPECT_TRUE(FailsWith(Load(), "manifest is damaged", "twice"));
  Forge({row}, [](proto::ManifestT& manifest) {
    manifest.parts.push_back(std::make_unique<proto::PartT>(*manifest.parts[0]));
    manifest.parts[0]->shard_end = manifest.parts[1]->shard_begin = UINT32_MAX;
  });
  EXPECT_TRUE(FailsWith(Load(), "manifest is damaged", "out of place"));
  EXPECT_TRUE(
      FailsWith(PartReader::Open(files_, folder_, {.shard_end = UINT32_MAX, .file = "part"}, 1),
                "part is damaged", "shards that do not exist"));
  row.entry.references = 1;
  Forge({row}, nullptr);
  EXPECT_TRUE(FailsWith(Load(), "part is damaged", "whole entries"));
}

TEST_F(CheckpointTest, AnExportNamesTheTableWhoseRowsAreMiscounted) {
  for (const uint64_t rows : {uint64_t{0}, uint64_t{2}, uint64_t{1} << 62}) {
    Forge({{Entry::Of(7, EntryKind::kRow), 1}},
          [&](proto::ManifestT& manifest) { manifest.parts[0]->table_rows = rows; });
    const auto checkpoint = Must(CheckpointReader::Open(files_, folder_));
    EXPECT_TRUE(
        FailsWith(ExportSafetensors(checkpoint, files_, scratch_ / "out", {}, Cancellation()),
                  checkpoint.folder(), "table \"t\""));
  }
}

TEST_F(CheckpointTest, FindsTheNewestVersionOrTheOneNamed) {
  Must(Save());
  Must(Save());
  scratch_.Write("model/notes.txt", "");
  Must(BeginVersion(files_, folder_));
  EXPECT_EQ(Must(FindLatestVersion(files_, folder_)), folder_ + "/version-000002");
  EXPECT_EQ(Must(FindLatestVersion(files_, folder_ + "/version-000001")),
            folder_ + "/version-000001");
}

TEST_F(CheckpointTest, RefusesVersionsThatAreOutOfOrderOrLackTheirParent) {
  SaveEmpty(0);
  SaveEmpty(1);
  const auto open = [&] { return CheckpointReader::Open(files_, folder_); };
  EXPECT_EQ(Must(open()).depth(), 1U);
  std::filesystem::rename(folder_ + "/version-000001", folder_ + "/version-000003");
  EXPECT_TRUE(FailsWith(open(), "version-000003/manifest is out of place"));
  Must(files_.Remove(folder_ + "/version-000003"));
  EXPECT_TRUE(FailsWith(open(), "needs its parent", "version-000001/manifest"));

  const NewVersion stranger = Must(BeginVersion(files_, scratch_ / "other"));
  Must(CommitVersion(files_, stranger, {}));
  std::filesystem::rename(stranger.folder, folder_ + "/version-000001");
  EXPECT_TRUE(FailsWith(open(), "version-000001/manifest is of another save"));
}

TEST_F(CheckpointTest, PruningLeavesTheVersionsOfAnotherProgram) {
  for (const char* name : {"model", "torch", "", "model", "model"}) {
    proto::ManifestT manifest;
    if (*name != 0) {
      manifest.attachments.push_back(
          std::make_unique<proto::AttachmentT>(proto::AttachmentT{.name = name}));
    }
    Must(CommitVersion(files_, Must(BeginVersion(files_, folder_)), std::move(manifest)));
  }
  Must(PruneVersions(files_, folder_, 1));
  EXPECT_THAT(Listed(), testing::ElementsAre("version-000002", "version-000003", "version-000005"));
}

TEST_F(CheckpointTest, PruningKeepsTheParentsOfWhatItKeepsWhereverItStops) {
  Must(BeginVersion(files_, folder_));
  for (const uint64_t parent : {0, 2, 3, 0, 5, 6, 0}) SaveEmpty(parent);
  for (uint64_t writes = 0;; ++writes) {
    files_.DieAfter(writes);
    const bool pruned = PruneVersions(files_, folder_, 2).ok();
    files_.Heal();
    files_.CutPower(random_);
    for (const std::string& version : Must(ListVersions(files_, folder_))) {
      Must(CheckpointReader::Open(files_, version));
    }
    if (pruned) break;
  }
  EXPECT_THAT(Listed(), testing::ElementsAre("version-000005", "version-000006", "version-000007",
                                             "version-000008"));
  Must(PruneVersions(files_, folder_, 1));
  EXPECT_THAT(Listed(), testing::ElementsAre("version-000008"));
}

}  // namespace
}  // namespace parashard
