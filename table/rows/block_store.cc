#include "table/rows/block_store.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace parashard {

BlockStore BlockStore::OnDisk(std::vector<std::string> folders) {
  BlockStore store;
  store.folders_ = std::move(folders);
  return store;
}

absl::StatusOr<Buffer> BlockStore::Keep(Buffer block) {
  if (!is_on_disk()) return block;
  const size_t size = block.size();
  // Larger files would keep more dead blocks, and smaller ones would run out of mappings.
  constexpr size_t kFileBytes = 64 << 20;
  if (size > unused_.size()) PS_RETURN_IF_ERROR(BeginFile(std::max(size, kFileBytes)));
  // A write through the mapping would meet a full disk as SIGBUS.
  const Buffer room = std::exchange(unused_, {});
  PS_RETURN_IF_ERROR(WriteAll(file_.descriptor.get(), block.view(), file_.description));
  unused_ = room.Slice(size, room.size() - size);
  return room.Slice(0, size);
}

absl::Status BlockStore::BeginFile(size_t bytes) {
  unused_ = {};
  PS_ASSIGN_OR_RETURN(file_, TemporaryFile::Create(*folders_));
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file_.descriptor.get(), 0);
  if (start == MAP_FAILED) return SystemError("cannot map " + file_.description);
  // Read-ahead would evict rows that are in use for the neighbours of one that is not.
  madvise(start, bytes, MADV_RANDOM);
  unused_ = {std::shared_ptr<void>(start, [bytes](void* held) { munmap(held, bytes); }), start,
             bytes};
  return absl::OkStatus();
}

void BlockStore::UnmapPages(const Buffer& block) {
  const size_t before = reinterpret_cast<uintptr_t>(block.data()) % getpagesize();
  madvise(block.data() - before, before + block.size(), MADV_DONTNEED);
}

}  // namespace parashard
