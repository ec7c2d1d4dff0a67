#include "serving/http/inference_service.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "serving/http/input_columns.h"

namespace parashard::http {
namespace {

absl::Status CheckVersion(const Route& route, const ServedModel& model) {
  if (!route.version || *route.version == absl::StrCat(model.version())) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("the version in service is ", model.version(), ", not ",
                                          Quoted(*route.version)));
}

}  // namespace

absl::StatusOr<Route> Route::Of(std::string_view path) {
  std::string_view rest = absl::StripSuffix(path, "/");
  if (rest == "/v2") return Route{Kind::kServerMetadata};
  if (rest == "/v2/health/live") return Route{Kind::kLive};
  if (rest == "/v2/health/ready") return Route{Kind::kReady};
  if (absl::ConsumePrefix(&rest, "/v2/models/")) {
    const std::vector<std::string_view> parts = absl::StrSplit(rest, '/');
    if (parts[0] != kModelName)
      return absl::NotFoundError(
          absl::StrCat("the model is called ", Quoted(kModelName), ", not ", Quoted(parts[0])));
    const bool has_version = parts.size() >= 3 && parts[1] == "versions";
    const auto version = has_version ? std::optional<std::string>(parts[2]) : std::nullopt;
    const std::span<const std::string_view> last = std::span(parts).subspan(has_version ? 3 : 1);
    if (last.empty()) return Route{Kind::kModelMetadata, version};
    if (last.size() == 1 && last[0] == "ready") return Route{Kind::kModelReady, version};
    if (last.size() == 1 && last[0] == "infer") return Route{Kind::kInfer, version};
  }
  return absl::NotFoundError(absl::StrCat(
      "there is nothing at ", Quoted(path),
      ". GET /v2/models/model lists the inputs, and POST /v2/models/model/infer scores them."));
}

absl::StatusOr<Reply> InferenceService::Get(const Route& route) const {
  if (route.kind == Route::Kind::kLive) return Reply{R"({"live":true})"};
  if (route.kind == Route::Kind::kServerMetadata) return Reply{ServerMetadata()};
  PS_ASSIGN_OR_RETURN(const ServedModel::Ptr model, current_.Get());
  PS_RETURN_IF_ERROR(CheckVersion(route, *model));
  if (route.kind == Route::Kind::kModelMetadata) return Reply{ModelMetadata(*model)};
  if (metrics_.health() > Health::kReady) return absl::UnavailableError("it is stopping");
  return Reply{route.kind == Route::Kind::kReady ? R"({"ready":true})"
                                                 : R"({"name":"model","ready":true})"};
}

absl::StatusOr<Reply> InferenceService::Infer(const Route& route, const InferenceRequest& request) {
  PS_ASSIGN_OR_RETURN(ServedModel::Ptr model, current_.Get());
  for (int attempts_left = 3;;) {
    PS_RETURN_IF_ERROR(CheckVersion(route, *model));
    const absl::StatusOr<Scores> scores = Score(*model, request);
    if (scores.ok()) return InferenceReply(request, *model, *scores);
    // A follower has dropped the version meanwhile.
    if (!absl::IsAborted(scores.status()) || --attempts_left == 0) return scores.status();
    PS_ASSIGN_OR_RETURN(model, current_.GetOtherThan(model));
  }
}

// A batch at a time, so that a large request holds neither much memory nor the others up.
absl::StatusOr<Scores> InferenceService::Score(const ServedModel& model,
                                               const InferenceRequest& request) {
  PS_ASSIGN_OR_RETURN(InputColumns columns, InputColumns::Match(model.card(), request.inputs));
  Scores all(model.card().spec.label_count());
  const size_t rows = request.inputs[0].rows;
  for (size_t first = 0; first < rows; first += kScoringBatchSize) {
    const size_t count = std::min(kScoringBatchSize, rows - first);
    PS_ASSIGN_OR_RETURN(Samples samples, columns.Read(first, count));
    PS_ASSIGN_OR_RETURN(const std::vector<double> scores, batcher_.Score(model, samples, first));
    for (size_t label = 0; label < all.size(); ++label)
      all[label].insert(all[label].end(), &scores[label * count], &scores[label * count] + count);
  }
  return all;
}

}  // namespace parashard::http
