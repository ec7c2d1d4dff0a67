#include "dataset/format/libsvm.h"

#include <utility>

#include "common/text.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

class LibsvmParser final : public Parser {
 public:
  explicit LibsvmParser(FormatOptions options)
      : Parser({.schema = {.slots = {{.name = "features"}}}}), options_(std::move(options)) {}

  absl::Status Parse(std::string_view record, Samples& samples) const override {
    record = record.substr(0, record.find('#'));
    std::string_view word = TakeWord(record);
    if (word.empty()) return absl::OkStatus();
    float label = 0;
    if (word.find(':') == word.npos) {
      PS_ASSIGN_OR_RETURN(label, At("label", ParseLabel(word, options_, samples)));
      word = TakeWord(record);
    } else if (options_.label_kind != LabelKind::kUnused) {
      return Invalid("the line starts with the feature ", Quoted(word), " instead of a label");
    }
    for (; !word.empty(); word = TakeWord(record)) {
      if (word.starts_with("qid:")) continue;
      const absl::Status added = AddFeature(word, samples);
      if (!added.ok()) return At("feature " + Quoted(word), added);
    }
    if (samples.open_ids() > kMaxIds) return At("the line", TooManyIds());
    samples.EndSlot();
    samples.EndSample(label, 1);
    return absl::OkStatus();
  }

 private:
  absl::Status AddFeature(std::string_view word, Samples& samples) const {
    const size_t colon = word.find(':');
    if (colon == word.npos) return Invalid("it is not INDEX:VALUE");
    PS_ASSIGN_OR_RETURN(const uint64_t index, ParseId(word.substr(0, colon)));
    PS_ASSIGN_OR_RETURN(const float value, ParseNumber(word.substr(colon + 1), options_.decimal));
    if (value != 0) samples.AddId(index, value);
    return absl::OkStatus();
  }

  const FormatOptions options_;
};

}  // namespace

std::unique_ptr<Parser> MakeLibsvmParser(const FormatOptions& options) {
  return std::make_unique<LibsvmParser>(options);
}

}  // namespace parashard
