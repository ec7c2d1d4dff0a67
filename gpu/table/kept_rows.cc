#include "gpu/table/kept_rows.h"

#include <algorithm>

namespace parashard {

KeptRows KeptRows::Copy(const Device& device, const WrittenBackRows& written_back,
                        const TableSpec& spec, std::span<const Key> keys) {
  KeptRows kept;
  const auto old = std::ranges::find_if(written_back.tables, [&](const CachedTable& table) {
    return table.spec().name == spec.name && table.spec().CheckAttach(spec).ok();
  });
  if (old == written_back.tables.end()) return kept;
  const std::vector<Key>& old_keys = old->keys();
  std::vector<uint32_t> old_indexes;
  for (size_t from = 0, to = 0; from < old_keys.size() && to < keys.size();) {
    if (old_keys[from] == keys[to]) {
      old_indexes.push_back(from++);
      kept.indexes.push_back(to++);
    } else {
      ++(Mix(old_keys[from]) < Mix(keys[to]) ? from : to);
    }
  }
  kept.uploaded_indexes = device.Upload(kept.indexes);
  kept.whole_rows = device.Allocate<float>(kept.indexes.size() * old->whole_row_size());
  old->Export(device.Upload(old_indexes), kept.whole_rows);
  return kept;
}

}  // namespace parashard
