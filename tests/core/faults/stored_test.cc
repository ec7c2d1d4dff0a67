// What earlier releases stored must open as it is. tests/stored/README.md says what each holds.

#include <filesystem>

#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

const std::string kStored = "tests/stored/format-1";

void CheckTables(const Contents& contents) {
  const std::map<Key, std::string>& counts = contents.at("counts");
  ASSERT_EQ(counts.size(), 250U);
  for (const auto& [key, bytes] : counts) {
    const Entry& entry = AsEntry(bytes);
    const float pushes = key < 100 ? 4 : key < 200 ? 2 : 1;
    EXPECT_TRUE(key < 200 || (key >= 300 && key < 350)) << key;
    EXPECT_EQ(entry.counts, (Counts{pushes, 0})) << key;
    EXPECT_EQ(entry.day, key < 100 || key >= 300 ? 19'001 : 19'000) << key;
    ASSERT_EQ(entry.kind, pushes > 1 ? EntryKind::kRow : EntryKind::kCandidate) << key;
    if (entry.kind == EntryKind::kRow) {
      EXPECT_EQ(entry.values()[1], key < 100 ? 4 : 1) << key;
    }
  }
  EXPECT_EQ(AsEntry(contents.at("dense").at(0)).values()[255], 7);
}

TEST(Format1, ABaseWithItsDeltaOpens) {
  // Bazel gives a test links to its files.
  const ScratchFolder scratch;
  std::filesystem::copy(kStored + "/checkpoint", scratch.path(),
                        std::filesystem::copy_options::recursive);
  CheckTables(ContentsOf(scratch.path()));
}

TEST(Format1, AServersFolderOpens) {
  const ScratchFolder scratch;
  std::filesystem::copy(kStored + "/server", scratch / "0",
                        std::filesystem::copy_options::recursive);
  std::filesystem::copy(kStored + "/checkpoint", scratch / "model",
                        std::filesystem::copy_options::recursive);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch.path())) {
    std::filesystem::permissions(entry, std::filesystem::perms::owner_write,
                                 std::filesystem::perm_options::add);
  }
  FakeCluster cluster(1, {},
                      {.allowed_folders = {scratch.path()}, .storage = {.dir = scratch.path()}});
  const auto client = cluster.NewClient();
  const Contents contents = ContentsOf(Save(client->tables, scratch / "full"));
  CheckTables(contents);
  EXPECT_TRUE(contents == ContentsOf(scratch / "model"));

  // It still knows its last save, and that nothing has changed since.
  PosixFileSystem files;
  const auto delta =
      Must(CheckpointReader::Open(files, Save(client->tables, scratch / "model", true)));
  EXPECT_EQ(delta.depth(), 2U);
  EXPECT_EQ(delta.manifest().parts[0]->entries, 0U);
}

}  // namespace
}  // namespace parashard
