#include "serving/export/id_texts.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "dataset/format/columnar/record_batch.h"
#include "worker/config/job_files.h"
#include "worker/scoring/model_data.h"

namespace parashard {
namespace {

std::string Printed(float number) {
  Column::Scratch scratch;
  return std::string(Column::Print(number, scratch));
}

class IdNamer {
 public:
  IdNamer(const ModelCard& card, IdSpool& spool) : card_(card), spool_(spool) {
    for (const Buckets& buckets : card.transforms.buckets) AddBuckets(buckets);
  }

  void AddParsed(const Slot& slot, std::string_view text, Key key) {
    status_.Update(spool_.Add(key, slot.name_space, text));
    parsed_.try_emplace(key, text);
  }

  // For the samples whose texts AddParsed has just got.
  absl::Status AddChunk(Samples& samples) {
    for (size_t slot = 0; slot < samples.slot_count && !TraitsOf(card_.format).has_cells; ++slot)
      AddNumbers(samples, slot);
    card_.transforms.Apply(card_.schema, samples);
    for (const Cross& cross : card_.transforms.crosses) {
      const CrossedSlots crossed{SlotNameOf(cross), card_.transforms.SlotsOf(cross, card_.schema)};
      for (size_t row = 0; row < samples.size(); ++row)
        AddCombinations(samples, row, crossed, 0, HashBytes(crossed.name), "");
    }
    parsed_.clear();
    return status_;
  }

 private:
  struct CrossedSlots {
    std::string name;
    std::vector<size_t> slots;
  };

  void AddBuckets(const Buckets& buckets) {
    using enum Buckets::IdKind;
    const FeatureHasher hasher(buckets.slot_name());
    const auto add = [&](Buckets::IdKind kind, float number, const std::string& text) {
      const Key key = Buckets::KeyOf(kind, number, hasher);
      status_.Update(spool_.Add(key, buckets.slot_name(), of_buckets_[key] = text));
    };
    add(kAbsent, 0, "empty");
    const std::vector<float> lower = buckets.LowerEdges();
    for (size_t i = 0; i < lower.size(); ++i)
      add(kBucket, lower[i],
          absl::StrCat("[", Printed(lower[i]), ", ",
                       i + 1 < lower.size() ? Printed(lower[i + 1]) : "inf", ")"));
    for (const float edge : buckets.edges) add(kEdge, edge, "near " + Printed(edge));
    for (const float value : buckets.frequent) add(kFrequent, value, Printed(value));
  }

  // A number's key can be turned back.
  void AddNumbers(const Samples& samples, size_t index) {
    const Slot& slot = card_.schema.slots[index];
    const FeatureHasher hasher(slot.name_space);
    for (size_t cell = index; cell + 1 < samples.offsets.size(); cell += samples.slot_count) {
      for (uint32_t id = samples.offsets[cell]; id < samples.offsets[cell + 1]; ++id) {
        const Key key = samples.ids[id];
        if (!parsed_.contains(key)) AddParsed(slot, absl::StrCat(hasher.IdOf(key)), key);
      }
    }
  }

  void AddCombinations(const Samples& samples, size_t row, const CrossedSlots& crossed,
                       size_t depth, Key key, const std::string& text) {
    if (depth == crossed.slots.size()) return status_.Update(spool_.Add(key, crossed.name, text));
    const size_t slot = crossed.slots[depth];
    const uint32_t* bounds = &samples.offsets[row * samples.slot_count + slot];
    const uint32_t count = std::min(bounds[1] - bounds[0], kMaxCrossedIds[crossed.slots.size()]);
    const auto& texts = slot < card_.schema.slots.size() ? parsed_ : of_buckets_;
    for (const Key id : std::span(samples.ids).subspan(bounds[1] - count, count))
      AddCombinations(samples, row, crossed, depth + 1, Combine(key, id),
                      absl::StrCat(text, depth > 0 ? "*" : "", texts.at(id)));
  }

  const ModelCard& card_;
  IdSpool& spool_;
  absl::flat_hash_map<Key, std::string> of_buckets_;
  absl::flat_hash_map<Key, std::string> parsed_;  // Of the chunk at hand.
  absl::Status status_;
};

}  // namespace

absl::StatusOr<IdSpool> FindIdTexts(const ModelCard& card, const JobConfig& job,
                                    const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(const std::vector<DataFile> files,
                      At("data.train", FindFiles(TrainingPatterns(job), job.folder)));
  PS_ASSIGN_OR_RETURN(IdSpool spool, IdSpool::Create());
  IdNamer namer(card, spool);
  ReadOptions read = WithoutLabels(card, job.read);
  read.format.on_id = [&](const Slot& slot, std::string_view text, Key key) {
    namer.AddParsed(slot, text, key);
  };
  for (const DataFile& file : files) {
    // Training has skipped or refused the bad rows.
    PS_RETURN_IF_ERROR(ReadForModel(card, file, read, /*max_bad_rows=*/UINT64_MAX, cancellation,
                                    [&](ParsedChunk& parsed) {
                                      PS_RETURN_IF_ERROR(cancellation.status());
                                      return namer.AddChunk(parsed.samples);
                                    }));
  }
  return spool;
}

}  // namespace parashard
