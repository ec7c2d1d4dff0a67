#include "serving/http/replies.h"

#include <algorithm>
#include <charconv>

#include "common/json.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "nlohmann/json.hpp"
#include "python/version.h"

namespace parashard::http {
namespace {

using Json = nlohmann::ordered_json;

Json TensorMetadata(const std::string& name, std::string_view datatype, uint32_t width = 1) {
  return {
      {"name", name}, {"datatype", datatype}, {"shape", width == 1 ? Json{-1} : Json{-1, width}}};
}

// A tree of JSON values would take as long to print as the scores take to compute.
void AppendNumbers(std::span<const double> numbers, std::string& json) {
  for (const double& number : numbers) {
    if (&number != numbers.data()) json += ',';
    std::array<char, 32> digits;
    json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
}

}  // namespace

std::string ServerMetadata() {
  return JsonText(Json{{"name", "parashard"},
                       {"version", PARASHARD_VERSION},
                       {"extensions", Json::array({"binary_tensor_data"})}});
}

std::string ModelMetadata(const ServedModel& model) {
  const ModelCard& card = model.card();
  Json json = {{"name", kModelName},
               {"versions", Json::array({absl::StrCat(model.version())})},
               {"platform", "parashard"},
               {"inputs", Json::array()}};
  for (const auto& [name, width] : card.schema.DenseSlots()) {
    if (!card.schema.HasSlot(name)) json["inputs"].push_back(TensorMetadata(name, "FP32", width));
  }
  for (const Slot& slot : card.schema.slots)
    json["inputs"].push_back(TensorMetadata(slot.name, "BYTES"));
  for (const std::string& name : card.spec.OutputNames())
    json["outputs"].push_back(TensorMetadata(name, "FP64"));
  return JsonText(json);
}

std::string ErrorBody(std::string_view message) { return JsonText(Json{{"error", message}}); }

absl::StatusOr<Reply> InferenceReply(const InferenceRequest& request, const ServedModel& model,
                                     const Scores& scores) {
  const std::vector<std::string> names = model.card().spec.OutputNames();
  std::vector<InferenceRequest::Output> outputs = request.outputs;
  for (size_t i = 0; request.outputs.empty() && i < names.size(); ++i)
    outputs.push_back({names[i], request.has_binary_outputs});

  Reply reply{absl::StrCat(R"({"model_name":")", kModelName, R"(","model_version":")",
                           model.version(), "\",")};
  std::string& json = reply.body;
  if (request.id) absl::StrAppend(&json, R"("id":)", JsonText(Json(*request.id)), ",");
  json += R"("outputs":[)";
  std::string binary;
  std::vector<bool> is_given(names.size());
  for (const auto& [name, is_binary] : outputs) {
    const size_t label = std::ranges::find(names, CanonicalName(name)) - names.begin();
    if (label == names.size())
      return Invalid("output ", Quoted(name), ": the model has only ", Listed(names));
    if (is_given[label]) return Invalid("output ", Quoted(name), ": it is asked for twice");
    is_given[label] = true;
    const std::span<const double> own = scores[label];
    absl::StrAppend(&json, json.back() == '[' ? "" : ",", R"({"name":)", JsonText(Json(name)),
                    R"(,"datatype":"FP64","shape":[)", own.size(), "],");
    if (is_binary) {
      absl::StrAppend(&json, R"("parameters":{"binary_data_size":)", own.size_bytes(), "}}");
      binary.append(reinterpret_cast<const char*>(own.data()), own.size_bytes());
    } else {
      json += R"("data":[)";
      AppendNumbers(own, json);
      json += "]}";
    }
  }
  json += "]}";
  if (std::ranges::any_of(outputs, &InferenceRequest::Output::is_binary))
    reply.json_bytes = json.size();
  json += binary;
  return reply;
}

}  // namespace parashard::http
