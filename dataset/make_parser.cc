#include "dataset/make_parser.h"

#include "dataset/format/csv/csv.h"
#include "dataset/format/slots/libsvm.h"
#include "dataset/format/slots/multislot.h"
#include "dataset/format/slots/named_slots.h"
#include "dataset/format/slots/slot_order.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<Parser>> MakeParser(FormatOptions options,
                                                   const RecordReader& records) {
  // Only delimited cells can show their own decimal mark.
  if (!TraitsOf(options.format).has_cells && !options.decimal)
    options.decimal = options.spelling.decimal;
  switch (options.format) {
    case Format::kCsv:
      return MakeCsvParser(options, records);
    case Format::kCriteo:
      return MakeCriteoParser(options, records);
    case Format::kMultislot:
      return MakeMultislotParser(options, records);
    case Format::kSlot:
      PS_RETURN_IF_ERROR(CheckSlotOrder(records, options.slots));
      [[fallthrough]];
    case Format::kLibffm:
      return MakeNamedSlotParser(options);
    case Format::kLibsvm:
      return MakeLibsvmParser(options);
  }
  return Invalid("there is no data format ", static_cast<int>(options.format));
}

}  // namespace parashard
