#include "tests/core/cluster/determinism.h"

#include <memory>
#include <string>
#include <vector>

#include "common/random.h"
#include "rocksdb/db.h"

namespace parashard {
namespace {

Random& Ids() {
  static Random ids(0);
  return ids;
}

}  // namespace

void SeedUniqueIds(uint64_t seed) { Ids() = Random(Mix(seed)); }

// Ids decide the order of much else.
uint64_t UniqueId() { return Ids().Next() | 1; }

}  // namespace parashard

// A spill's files decide the messages of its copy. With these options it writes a file only for a
// snapshot, which waits for that.
rocksdb::Status rocksdb::DB::Open(const Options& options, const std::string& name,
                                  std::unique_ptr<DB>* dbptr) {
  Options quiet = options;
  quiet.disable_auto_compactions = true;
  quiet.write_buffer_size = 1 << 30;
  quiet.memtable_prefix_bloom_size_ratio = 0;
  quiet.allow_fallocate = false;
  std::vector<ColumnFamilyHandle*> handles;
  const Status opened =
      Open(DBOptions(quiet), name,
           {ColumnFamilyDescriptor(kDefaultColumnFamilyName, ColumnFamilyOptions(quiet))}, &handles,
           dbptr);
  return opened.ok() ? (*dbptr)->DestroyColumnFamilyHandle(handles[0]) : opened;
}
