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

// Bazel gives a test read-only links to its files.
void CopyStored(const std::string& name, const std::string& to) {
  namespace fs = std::filesystem;
  fs::copy(kStored + "/" + name, to, fs::copy_options::recursive);
  fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
  for (const auto& entry : fs::recursive_directory_iterator(to)) {
    fs::permissions(entry, fs::perms::owner_write, fs::perm_options::add);
  }
}

TEST(Format1, ABaseWithItsDeltaOpens) {
  const ScratchFolder scratch;
  CopyStored("checkpoint", scratch / "model");
  CheckTables(ContentsOf(scratch / "model"));
}

TEST(Format1, AServersFolderOpens) {
  const ScratchFolder scratch;
  CopyStored("server", scratch / "0");
  CopyStored("checkpoint", scratch / "model");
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
  for (const auto& part : delta.manifest().parts) {
    EXPECT_TRUE(part->table_index > 0 || part->entries == 0) << part->file;
  }
}

TEST(Format1, AMigrationOutlastsAKillAndAPowerCutAtAnyOfItsWrites) {
  Random random(1);
  for (uint64_t writes = 0, interrupted = 0;; writes += 1 + random.Below(writes < 10 ? 1 : 60)) {
    const ScratchFolder scratch;
    FakeCluster cluster(1, {},
                        {.allowed_folders = {scratch.path()}, .storage = {.dir = scratch.path()}});
    cluster.servers[0].reset();
    std::filesystem::remove_all(scratch / "0");
    CopyStored("server", scratch / "0");
    CopyStored("checkpoint", scratch / "model");
    FakeWorld::Process& host = cluster.world.NewProcess();
    host.files.DieAfter(writes);
    const bool has_started =
        Server::Start(host.runtime, {"host", 1}, {.storage = {.dir = scratch / "0"}}).ok();
    host.files.Heal();
    host.files.CutPower(random);
    Must(cluster.Start(0));
    ASSERT_TRUE(ContentsOf(Save(cluster.NewClient()->tables, scratch / "full")) ==
                ContentsOf(scratch / "model"))
        << writes;
    EXPECT_FALSE(std::filesystem::exists(scratch / "0/log-000004"));
    if (!has_started) {
      ++interrupted;
      continue;
    }
    EXPECT_GT(interrupted, 10U);
    return;
  }
}

}  // namespace
}  // namespace parashard
