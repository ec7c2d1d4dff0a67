// Reads a checkpoint. The first step's tag says what for, and the others are its files.

#include <optional>

#include "absl/log/absl_check.h"
#include "checkpoint/chains.h"
#include "checkpoint/convert/safetensors.h"
#include "checkpoint/rollback.h"
#include "checkpoint/versions.h"
#include "checkpoint/weights.h"
#include "model/card.h"
#include "table/table.h"
#include "tests/fuzz/folder_script.h"
#include "tests/fuzz/memory_files.h"
#include "tests/fuzz/small_checkpoint.h"
#include "tests/fuzz/target.h"

namespace parashard {
namespace {

constexpr char kFolder[] = "/dev/null/model";

absl::Status ReadEntries(const CheckpointReader& checkpoint) {
  for (size_t table = 0; table < checkpoint.tables().size(); ++table) {
    std::optional<std::pair<uint32_t, Key>> last;
    PS_RETURN_IF_ERROR(checkpoint.Read(table, kSmallShards, [&](const Entry& entry) {
      const std::pair place(ShardOf(entry.key()), entry.key());
      ABSL_CHECK(last < place) << "entries come by ascending shard and key";
      ABSL_CHECK(!entry.dirty && !entry.pulled && entry.references == 0 && entry.captured == 0);
      last = place;
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

// As a server loads it.
absl::Status Load(FileSystem&, const CheckpointReader& checkpoint) {
  for (size_t index = 0; index < checkpoint.tables().size(); ++index) {
    Table table(checkpoint.tables()[index]);
    PS_RETURN_IF_ERROR(checkpoint.Read(index, kSmallShards, [&](const Entry& entry) {
      table.Import(entry);
      ABSL_CHECK(table.Find(entry.key()) != nullptr);
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

// As a follower does: each version on top of those before.
absl::Status Follow(FileSystem& files, const CheckpointReader&) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, kFolder));
  std::vector<Weights::Ptr> held;
  for (const std::string& version : versions) {
    PS_ASSIGN_OR_RETURN(const auto checkpoint, CheckpointReader::Open(files, version));
    PS_ASSIGN_OR_RETURN(const Weights::Ptr weights,
                        Weights::Read(checkpoint, kSmallShards, held, nullptr));
    for (size_t table = 0; table < weights->tables().size(); ++table) {
      const std::vector<Key> keys = SmallKeys();
      std::vector<float> pulled(keys.size() * weights->tables()[table].dim);
      weights->Pull(table, keys, OnMissing::kInitialValue, pulled);
    }
    held.push_back(weights);
  }
  return absl::OkStatus();
}

absl::Status Verify(FileSystem& files, const CheckpointReader& checkpoint) {
  PS_RETURN_IF_ERROR(checkpoint.CheckComplete());
  return ChainChecker(files, ChainChecker::Scope::kAllBytes).Check(checkpoint.folder()).status();
}

absl::Status Export(FileSystem& files, const CheckpointReader& checkpoint) {
  return ExportSafetensors(checkpoint, files, absl::StrCat(kFolder, "/export"),
                           {.with_optimizer_state = true}, Cancellation());
}

absl::Status RollBackAndPrune(FileSystem& files, const CheckpointReader& checkpoint) {
  PS_RETURN_IF_ERROR(RollBack(files, kFolder, checkpoint).status());
  PS_RETURN_IF_ERROR(CountSinceBase(files, kFolder, 1).status());
  return PruneVersions(files, kFolder, 1);
}

absl::Status ReadCard(const CheckpointReader& checkpoint) {
  const absl::StatusOr<Buffer> bytes = checkpoint.Attachment(ModelCard::kAttachment);
  if (!bytes.ok()) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const ModelCard card, At(checkpoint.folder(), ModelCard::Decode(*bytes)));
  ABSL_CHECK(static_cast<size_t>(card.format) < std::size(kFormatNames));
  return ModelCard::Decode(card.Encode()).status();
}

constexpr std::array kUses = {Load, Follow, Verify, Export, RollBackAndPrune};

absl::Status Read(FileSystem& files, uint8_t use) {
  PS_ASSIGN_OR_RETURN(const auto checkpoint, CheckpointReader::Open(files, kFolder));
  PS_RETURN_IF_ERROR(ReadCard(checkpoint));
  PS_RETURN_IF_ERROR(ReadEntries(checkpoint));
  return kUses[use % kUses.size()](files, checkpoint);
}

}  // namespace

std::vector<Script> Seeds() {
  PosixFileSystem stored;
  MemoryFiles made;
  WriteSmallCheckpoint(made, kFolder);
  std::vector<Script> seeds;
  const auto add = [&](size_t use, Script files) {
    files.insert(files.begin(), Step{.tag = static_cast<uint8_t>(use)});
    seeds.push_back(std::move(files));
  };
  for (size_t use = 0; use < kUses.size(); ++use)
    add(use, ScriptOfFolder(made, kFolder, /*repairs=*/true));
  add(0, ScriptOfFolder(made, kFolder, /*repairs=*/false));
  add(0, ScriptOfFolder(stored, "tests/stored/format-1/job/model", /*repairs=*/true));
  return seeds;
}

absl::Status Play(const Script& script) {
  if (script.empty()) return absl::OkStatus();
  MemoryFiles files;
  WriteFolder({script.begin() + 1, script.end()}, files, kFolder);
  absl::Status status = Read(files, script[0].tag);
  ABSL_CHECK(status.ok() || status.message().find(kFolder) != std::string::npos)
      << "an error names no place: " << status;
  return status;
}

}  // namespace parashard
