#include "communicator/client/whole_rows.h"

#include <limits>

#include "common/text.h"
#include "table/optimizer/kernels.h"

namespace parashard {

absl::Status CheckWholeShape(const TableSpec& spec, size_t keys, size_t floats) {
  const size_t width = WholeRowSize(spec.row_size());
  if (floats == keys * width) return absl::OkStatus();
  return Invalid("table ", Quoted(spec.name), " has whole rows of ", width, " floats, so for ",
                 Counted(keys, "key"), " it needs ", WithCommas(keys * width), ", not ",
                 WithCommas(floats));
}

absl::Status CheckWholeRows(const TableSpec& spec, std::span<const Key> keys,
                            std::span<const float> rows) {
  PS_RETURN_IF_ERROR(CheckWholeShape(spec, keys.size(), rows.size()));
  const size_t width = WholeRowSize(spec.row_size());
  const size_t bad = FindOutOfRange(rows, std::numeric_limits<float>::max());
  if (bad < rows.size()) {
    return Invalid("table ", Quoted(spec.name), " has diverged: the row of key ", keys[bad / width],
                   " is not finite. Lower the learning rate.");
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    const RowTail tail = TailOf(rows, width, i);
    // An imported row may have more clicks than shows.
    if (tail.shows < 0 || tail.clicks < 0) {
      return Invalid("table ", Quoted(spec.name), ": key ", keys[i], " has a negative count");
    }
    if (tail.is_admitted == 1 || (tail.is_admitted == 0 && !spec.is_dense())) continue;
    return Invalid("table ", Quoted(spec.name), ": is_admitted of key ", keys[i], " is ",
                   tail.is_admitted, ", but must be ",
                   spec.is_dense() ? "1 in a dense table" : "0 or 1");
  }
  return absl::OkStatus();
}

}  // namespace parashard
