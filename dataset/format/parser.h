#pragma once

// To add a data format:
// 1. Append it to Format and kFormats in dataset/format/format.h. Its traits decide which keys of
//    the job file apply, and how `predict` and `Predictor` hash its ids. Only formats of delimited
//    cells have text ids so far: dataset/features/raw_rows.cc takes `has_cells` to mean both.
// 2. Derive a Parser in dataset/format/csv or dataset/format/slots. slots/libsvm.cc is the smallest
//    example, and fields.h parses labels, ids and numbers.
// 3. Add its case to dataset/make_parser.cc. If its values name their slots, also teach
//    SlotCounts::Add in dataset/survey/slot_counts.cc to find the names.
// 4. If it needs a new job key, add that to FormatOptions in dataset/format/options.h, and read it
//    in worker/config/data_section.cc.
// 5. Test it in dataset/format/formats_test.cc, and give it to the fuzzer in dataset/fuzz:
//    entry.cc, OptionsOf in any_input.cc, and seeds.sh.
// 6. Describe it in the job file's reference, and give its number in that of the checkpoint format.
//    `git grep -l libffm docs README.md` lists the pages.
//
// Downloading, decompression, decoding and splitting into lines come before the parser, in
// dataset/input. Parquet and Arrow have no lines, and are read by dataset/columnar_reader.h.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "common/status.h"
#include "dataset/input/records.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Turns the records of one file into samples. Thread-safe: chunks are parsed in parallel.
class Parser {
 public:
  // What the parser has learnt from the options and the start of the file.
  struct Layout {
    Schema schema;
    Dialect dialect;
    uint64_t header_line = 0;  // Records up to this line are not samples.
    size_t tag_count = 0;
    std::vector<size_t> continuous_slots;  // Sparse slots that seem to hold continuous values.
    std::optional<char> proven_decimal;    // The decimal mark, if the first rows allow only one.
  };

  explicit Parser(Layout layout) : layout_(std::move(layout)) {}
  virtual ~Parser() = default;

  // Adds the record's sample, if it holds one. An error names the column or slot, and may leave
  // an unfinished sample.
  virtual absl::Status Parse(std::string_view record, Samples& samples) const = 0;

  const Layout& layout() const { return layout_; }

 private:
  const Layout layout_;
};

}  // namespace parashard
