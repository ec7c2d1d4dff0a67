#include "common/storage_settings.h"

#include "common/text.h"

namespace parashard {

absl::StatusOr<uint64_t> StorageSettings::ParseMemory(std::string_view text) {
  const absl::StatusOr<uint64_t> bytes = ParseBytes(text);
  if (bytes.ok() && *bytes >= kMinMemory) return *bytes;
  return Invalid("must be a size of 16MiB or more, such as 512MiB or 8GiB, not ", Quoted(text));
}

}  // namespace parashard
