#pragma once

#include <string>
#include <vector>

#include "dataset/format/columnar/decoded_batch.h"
#include "dataset/format/columns.h"
#include "dataset/format/csv/cell_ids.h"
#include "dataset/format/parser.h"

namespace parashard {

// Turns rows of typed columns into the samples that their csv twin gives. With the slots of
// multislot data in the options, it gives that format's samples instead: a whole number is then its
// own key. Thread-safe.
class RowParser {
 public:
  // Finds the columns that `options` need among `names`, which are canonical.
  static absl::StatusOr<RowParser> Make(const FormatOptions& options,
                                        std::vector<std::string> names);

  // The indexes of the names that it reads, in order. A batch may leave the other columns empty.
  std::vector<size_t> NeededColumns() const;
  // Completes the layout from a file's first rows. `expected` may be null.
  absl::Status Observe(const RecordBatch& first, const Schema* expected);
  const Parser::Layout& layout() const { return layout_; }

  // A batch, and what the fast path has made of its dense and sparse columns.
  struct Decoded {
    const RecordBatch& batch;
    std::vector<std::vector<float>> dense;
    std::vector<DecodedIds> ids;
  };
  Decoded Decode(const RecordBatch& batch) const;

  // An error names the column, and may leave an unfinished sample.
  absl::Status Parse(const Decoded& decoded, size_t row, Samples& samples) const;

 private:
  RowParser(FormatOptions options, std::vector<std::string> names);

  bool has_slots() const { return options_.format == Format::kMultislot; }
  absl::Status AssignSlots();
  absl::Status ObserveDense(const RecordBatch& first, const Schema* expected);
  absl::Status ObserveSparse(const RecordBatch& first);

  absl::StatusOr<float> ReadDense(const Column& column, size_t index) const;
  absl::StatusOr<float> ReadLabel(const Column& column, size_t row, Samples& samples) const;
  absl::Status AddDense(const Column& column, size_t row, uint32_t width, Samples& samples) const;
  absl::Status AddIds(const Column& column, size_t row, const CellIds& ids, Samples& samples) const;
  absl::Status AddSlots(const Decoded& decoded, size_t row, Samples& samples) const;
  absl::Status In(size_t column, const absl::Status& error) const;

  FormatOptions options_;  // With a decimal point, as Column::Text prints it.
  char text_decimal_;      // The mark of numbers in columns of text.
  std::vector<std::string> names_;
  ColumnRoles roles_;
  std::vector<size_t> tags_;
  std::vector<uint32_t> widths_;  // Of the dense columns.
  std::vector<CellIds> slots_;
  Parser::Layout layout_;
};

}  // namespace parashard
