#include "checkpoint/part.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/buffer.h"
#include "common/text.h"
#include "table/kernels.h"
#include "table/shard_order.h"

namespace parashard {
namespace {

constexpr size_t kBlockBytes = 4 << 20;

size_t BytesPerRow(const TableSpec& spec) { return sizeof(Key) + spec.row_size() * sizeof(float); }

// A block's bytes: all its keys, then all its rows.
struct BlockBuffer {
  BlockBuffer(const TableSpec& spec, size_t count)
      : bytes(Buffer::Allocate(count * BytesPerRow(spec))),
        keys(bytes.As<Key>().first(count)),
        rows(bytes.As<float>().last(count * spec.row_size())) {}

  Buffer bytes;
  std::span<Key> keys;
  std::span<float> rows;
};

}  // namespace

absl::StatusOr<proto::PartT> WritePart(FileSystem& files, const std::string& folder,
                                       const Table& table, uint32_t table_index,
                                       ShardRange shards) {
  proto::PartT part{.table_index = table_index,
                    .shard_begin = shards.begin,
                    .shard_end = shards.end,
                    .file = absl::StrFormat("table-%d.shards-%04d-%04d", table_index, shards.begin,
                                            shards.end - 1),
                    .size = kFileHeaderBytes};
  PS_ASSIGN_OR_RETURN(const auto file, files.Create(folder + "/" + part.file));
  PS_RETURN_IF_ERROR(file->Append(FileHeader(kPartMagic, table.spec().row_size())));
  const size_t rows_per_block = kBlockBytes / BytesPerRow(table.spec());
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard) {
    const std::vector<Key> keys = table.KeysOf(shard);
    for (size_t first = 0; first < keys.size(); first += rows_per_block) {
      const BlockBuffer block(table.spec(), std::min(rows_per_block, keys.size() - first));
      std::copy_n(&keys[first], block.keys.size(), block.keys.begin());
      table.Export(block.keys, block.rows);
      if (const size_t bad = FindOutOfRange(block.rows, std::numeric_limits<float>::max());
          bad < block.rows.size()) {
        return Refused("table ", Quoted(table.spec().name), " has diverged: the row of key ",
                       block.keys[bad / table.spec().row_size()],
                       " is not finite. Lower the learning rate.");
      }
      PS_RETURN_IF_ERROR(file->Append(block.bytes.view()));
      part.blocks.emplace_back(part.size, shard, block.keys.size(), Crc32c(block.bytes.view()));
      part.size += block.bytes.size();
    }
  }
  PS_RETURN_IF_ERROR(file->Sync());
  return part;
}

absl::Status ReadPart(FileSystem& files, const std::string& folder, const proto::PartT& part,
                      const TableSpec& spec, ShardRange shards, RowVisitor visit) {
  const std::string path = folder + "/" + part.file;
  PS_ASSIGN_OR_RETURN(const auto file, files.Open(path));
  if (file->size() != part.size) {
    return Damaged(path, absl::StrCat("it has ", Counted(file->size(), "byte"),
                                      ", and the manifest says ", WithCommas(part.size)));
  }
  std::string header(kFileHeaderBytes, '\0');
  PS_RETURN_IF_ERROR(file->Read(0, header));
  PS_ASSIGN_OR_RETURN(const uint32_t row_size, ReadFileHeader(header, kPartMagic, path));
  if (row_size != spec.row_size()) return Damaged(path, "its rows are not of its table's size");

  for (const proto::Block& entry : part.blocks) {
    if (!shards.contains(entry.shard())) continue;
    const std::string place = absl::StrCat("the block at byte ", entry.offset());
    if (entry.offset() > part.size ||
        entry.rows() * BytesPerRow(spec) > part.size - entry.offset()) {
      return Damaged(path, place + " runs past its end");
    }
    const BlockBuffer block(spec, entry.rows());
    PS_RETURN_IF_ERROR(file->Read(entry.offset(), block.bytes.As<char>()));
    if (Crc32c(block.bytes.view()) != entry.crc32c()) {
      return Damaged(path, place + " does not match its checksum");
    }
    if (!IsInShardOrder(block.keys, {entry.shard(), entry.shard() + 1})) {
      return Damaged(path, place + " holds keys of another shard");
    }
    PS_RETURN_IF_ERROR(visit(block.keys, block.rows));
  }
  return absl::OkStatus();
}

}  // namespace parashard
