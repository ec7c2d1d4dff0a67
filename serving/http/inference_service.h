#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "serving/batcher.h"
#include "serving/http/replies.h"

namespace parashard::http {

// What a path of the protocol asks for.
struct Route {
  enum class Kind { kLive, kReady, kModelReady, kServerMetadata, kModelMetadata, kInfer };

  // NotFound for a path that is not the protocol's, or is of another model.
  static absl::StatusOr<Route> Of(std::string_view path);

  bool is_health_check() const { return kind <= Kind::kModelReady; }

  Kind kind;
  std::optional<std::string> version;
};

// The Open Inference Protocol for the current model, with no HTTP. Thread-safe.
class InferenceService {
 public:
  InferenceService(const Metrics& metrics, const CurrentModel& current, int cores)
      : metrics_(metrics), current_(current), batcher_(cores, kScoringBatchSize) {}

  // For each route but kInfer.
  absl::StatusOr<Reply> Get(const Route& route) const;
  // All of a reply's scores are of one version.
  absl::StatusOr<Reply> Infer(const Route& route, const InferenceRequest& request);

 private:
  absl::StatusOr<Scores> Score(const ServedModel& model, const InferenceRequest& request);

  const Metrics& metrics_;
  const CurrentModel& current_;
  Batcher batcher_;
};

}  // namespace parashard::http
