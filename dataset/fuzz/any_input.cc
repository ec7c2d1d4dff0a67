#include "dataset/fuzz/any_input.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/log/absl_check.h"
#include "common/io/encoding.h"
#include "dataset/input/compression.h"
#include "dataset/survey/slot_counts.h"

namespace parashard {
namespace {

class NoBytes final : public Source {
 public:
  absl::StatusOr<size_t> Read(std::span<char>) override { return 0; }
};

absl::StatusOr<RecordReader> Open(std::string_view bytes, size_t chunk_bytes) {
  PS_ASSIGN_OR_RETURN(auto source,
                      Decompress(Prepend(std::string(bytes), std::make_unique<NoBytes>())));
  PS_ASSIGN_OR_RETURN(source, DecodeText(std::move(source), "UTF-8"));
  return RecordReader::Open(std::move(source), chunk_bytes);
}

absl::StatusOr<std::vector<SlotDeclaration>> Survey(std::string_view bytes, size_t chunk_bytes) {
  PS_ASSIGN_OR_RETURN(RecordReader records, Open(bytes, chunk_bytes));
  SlotCounts counts;
  while (true) {
    PS_ASSIGN_OR_RETURN(const Chunk chunk, records.Next());
    if (chunk.records.empty()) break;
    for (const Record& record : chunk.records) PS_RETURN_IF_ERROR(counts.Add(record.text));
  }
  ABSL_CHECK(SlotCounts::FromText(counts.ToText()).lines == counts.lines);
  return counts.Declarations();
}

void CheckInvariants(const Samples& samples) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  ABSL_CHECK(samples.weights.size() == samples.size());
  ABSL_CHECK(samples.dense.size() == samples.size() * samples.dense_count);
  ABSL_CHECK(samples.offsets.size() == samples.size() * samples.slot_count + 1);
  ABSL_CHECK(samples.tag_offsets.size() == samples.size() * samples.tag_count + 1);
  ABSL_CHECK(std::ranges::is_sorted(samples.offsets) &&
             samples.offsets.back() == samples.ids.size());
  ABSL_CHECK(samples.id_weights.size() <= samples.ids.size());
  ABSL_CHECK(std::ranges::all_of(samples.labels, is_finite) &&
             std::ranges::all_of(samples.id_weights, is_finite));
  ABSL_CHECK(std::ranges::all_of(
      samples.weights, [](float weight) { return std::isfinite(weight) && weight >= 0; }));
  ABSL_CHECK(std::ranges::none_of(samples.dense, [](float value) { return std::isinf(value); }));
}

}  // namespace

absl::StatusOr<ParsedChunk> ReadAnyInput(std::string_view bytes, ReadOptions options) {
  if (options.lacks_slots()) {
    PS_ASSIGN_OR_RETURN(options.format.slots, Survey(bytes, options.chunk_bytes));
  }
  PS_ASSIGN_OR_RETURN(RecordReader records, Open(bytes, options.chunk_bytes));
  PS_ASSIGN_OR_RETURN(const auto reader,
                      FileReader::Over(std::move(records), {{"input"}}, options));
  std::optional<ParsedChunk> all;
  while (reader != nullptr) {
    PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
    if (!chunk) break;
    ParsedChunk parsed = reader->Parse(*chunk, /*max_bad_rows=*/UINT32_MAX);
    CheckInvariants(parsed.samples);
    ABSL_CHECK(parsed.bad_rows.empty() == (parsed.bad_row_count == 0));
    if (!all) {
      all = std::move(parsed);
      continue;
    }
    for (size_t row = 0; row < parsed.samples.size(); ++row)
      all->samples.Append(parsed.samples, row);
    all->bad_row_count += parsed.bad_row_count;
  }
  return std::move(all).value_or(ParsedChunk{Samples(0, 0)});
}

ReadOptions OptionsOf(Format format, uint8_t choices) {
  const auto has = [&](int bit) { return (choices >> bit & 1) != 0; };
  ReadOptions read{
      .format = {.format = format, .label_kind = static_cast<LabelKind>(choices % 4 % 3)},
      .chunk_bytes = has(2) ? 16U : 4096U};
  FormatOptions& options = read.format;
  if (choices % 4 == 3) options.positive = {"yes"};
  if (has(3)) options.decimal = ',';
  options.quotes = !has(4);
  if (format == Format::kCriteo || format == Format::kLibsvm || format == Format::kLibffm)
    return read;
  options.label = "y";
  if (has(5)) {
    options.weight = "w";
    options.dense = {"x"};
    options.column["a"] = {.mean = true, .separator = "|", .weight_separator = ":"};
  }
  options.keeps_tags = has(6);
  if (format == Format::kMultislot) {
    options.slots = {{"y"}, {"w", true}, {"x", true, 2}, {"a"}, {"b"}};
    options.parse_ins_id = has(6);
    options.parse_content = has(7);
    return read;
  }
  if (has(6)) options.ins_id = "b";
  if (has(7) && format == Format::kCsv) options.columns = {"y", "w", "x", "a", "b"};
  return read;
}

}  // namespace parashard
