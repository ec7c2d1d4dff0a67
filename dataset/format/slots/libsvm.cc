#include "dataset/format/slots/libsvm.h"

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
      const absl::Status added = AddWeightedId(word, hasher_, options_.decimal, samples);
      if (added.ok()) continue;
      const bool has_colon = word.find(':') != word.npos;
      return At("feature " + Quoted(word), has_colon ? added : Invalid("it is not INDEX:VALUE"));
    }
    if (samples.open_ids() > kMaxIds) return At("the line", TooManyIds());
    samples.EndSlot();
    samples.EndSample(label, 1);
    return absl::OkStatus();
  }

 private:
  const FormatOptions options_;
  const FeatureHasher hasher_{""};
};

}  // namespace

std::unique_ptr<Parser> MakeLibsvmParser(const FormatOptions& options) {
  return std::make_unique<LibsvmParser>(options);
}

}  // namespace parashard
