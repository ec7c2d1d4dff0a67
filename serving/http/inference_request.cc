#include "serving/http/inference_request.h"

#include <utility>

#include "absl/strings/match.h"
#include "common/text.h"
#include "serving/http/limits.h"
#include "simdjson.h"

namespace parashard::http {
namespace {

using simdjson::dom::element;

struct RequestMemory {
  std::string body;
  simdjson::dom::document document;
};

// Python's json and tritonclient write NaN for an empty cell, though JSON has no such word.
std::string WithNullForNan(std::string_view json) {
  std::string changed;
  bool is_in_text = false;
  for (size_t at = 0; at < json.size(); ++at) {
    if (!is_in_text && json.substr(at).starts_with("NaN")) {
      changed += "null";
      at += 2;
      continue;
    }
    changed += json[at];
    if (json[at] == '"') is_in_text = !is_in_text;
    if (json[at] == '\\' && at + 1 < json.size()) changed += json[++at];
  }
  return changed;
}

absl::StatusOr<element> ParseJson(std::string_view json, simdjson::dom::document& document) {
  const std::string changed = absl::StrContains(json, "NaN") ? WithNullForNan(json) : "";
  if (!changed.empty()) json = changed;
  simdjson::dom::parser parser;
  element root;
  simdjson::error_code error = parser.allocate(json.size(), kMaxJsonDepth + 1);
  if (error == simdjson::SUCCESS)
    error = parser.parse_into_document(document, json.data(), json.size()).get(root);
  if (error == simdjson::DEPTH_ERROR)
    return absl::OutOfRangeError(absl::StrCat("the JSON is nested over ", kMaxJsonDepth, " deep"));
  if (error != simdjson::SUCCESS)
    return Invalid("the body is not valid JSON: ", simdjson::error_message(error));
  return root;
}

// Nothing if `object` lacks the member, or has null for it.
template <typename T>
absl::StatusOr<std::optional<T>> Optional(const element& object, std::string_view key,
                                          std::string_view kind) {
  if (!object.is_object()) return Invalid("it must be a JSON object");
  element member;
  if (object[key].get(member) != simdjson::SUCCESS || member.is_null()) return std::nullopt;
  if (T value; member.get(value) == simdjson::SUCCESS) return value;
  return Invalid(Quoted(key), " must be ", kind);
}

template <typename T>
absl::StatusOr<T> Required(const element& object, std::string_view key, std::string_view kind) {
  PS_ASSIGN_OR_RETURN(const std::optional<T> value, Optional<T>(object, key, kind));
  if (value) return *value;
  return Invalid("it lacks ", Quoted(key), ", which is ", kind);
}

template <typename T>
absl::StatusOr<std::optional<T>> Parameter(const element& object, std::string_view key,
                                           std::string_view kind) {
  element parameters;
  if (object["parameters"].get(parameters) != simdjson::SUCCESS || parameters.is_null())
    return std::nullopt;
  if (!parameters.is_object()) return Invalid("\"parameters\" must be an object");
  for (const char* extension : {"shared_memory_region", "classification"}) {
    if (parameters[extension].error() == simdjson::SUCCESS)
      return Invalid("the parameter ", Quoted(extension), " is not supported");
  }
  return Optional<T>(parameters, key, kind);
}

absl::Status ReadShape(const element& input, size_t& values_left, Tensor& tensor) {
  constexpr char kKind[] = "[rows], or [rows, values of a row]";
  PS_ASSIGN_OR_RETURN(const auto shape, Required<simdjson::dom::array>(input, "shape", kKind));
  if (shape.size() > 2 || shape.at(0).get(tensor.rows) != simdjson::SUCCESS ||
      (shape.size() == 2 && shape.at(1).get(tensor.width) != simdjson::SUCCESS)) {
    return Invalid("\"shape\" must be ", kKind);
  }
  if (tensor.rows > kMaxRows)
    return absl::OutOfRangeError(
        absl::StrCat("a request may have at most ", Counted(kMaxRows, "row")));
  if (tensor.width > kMaxValues || tensor.size() > values_left)
    return absl::OutOfRangeError(
        absl::StrCat("the inputs may have at most ", Counted(kMaxValues, "value"), " together"));
  values_left -= tensor.size();
  return absl::OkStatus();
}

// Takes its data off the front of `binary`, if it is there.
absl::Status ReadInput(const element& input, std::string_view& binary, size_t& values_left,
                       Tensor& tensor) {
  PS_ASSIGN_OR_RETURN(const auto datatype, Required<std::string_view>(input, "datatype", "a text"));
  PS_ASSIGN_OR_RETURN(tensor.datatype, Datatype::Named(datatype));
  PS_RETURN_IF_ERROR(ReadShape(input, values_left, tensor));
  PS_ASSIGN_OR_RETURN(const auto bytes,
                      Parameter<uint64_t>(input, "binary_data_size", "a number of bytes"));
  element data;
  const bool has_data = input["data"].get(data) == simdjson::SUCCESS;
  if (has_data == bytes.has_value())
    return Invalid("it needs either \"data\" or the parameter \"binary_data_size\"");
  if (has_data) return tensor.ReadJson(data);
  if (*bytes > binary.size()) {
    return Invalid("its binary_data_size is ", *bytes, ", but the body has only ",
                   Counted(binary.size(), "byte"),
                   " more. Inference-Header-Content-Length must be the length of the JSON");
  }
  return tensor.ReadBinary(std::exchange(binary, binary.substr(*bytes)).substr(0, *bytes));
}

absl::Status ReadInputs(const element& root, std::string_view binary, InferenceRequest& request) {
  PS_ASSIGN_OR_RETURN(
      const auto inputs,
      At("the request", Required<simdjson::dom::array>(root, "inputs", "an array of tensors")));
  size_t values_left = kMaxValues;
  for (const element input : inputs) {
    Tensor& tensor = request.inputs.emplace_back();
    const auto name = Required<std::string_view>(input, "name", "a text");
    if (!name.ok()) return At(absl::StrCat("input ", request.inputs.size() - 1), name.status());
    tensor.name = *name;
    if (const absl::Status read = ReadInput(input, binary, values_left, tensor); !read.ok())
      return At("input " + Quoted(tensor.name), read);
    if (const Tensor& first = request.inputs[0]; tensor.rows != first.rows) {
      return Invalid("input ", Quoted(tensor.name), ": it has ", Counted(tensor.rows, "row"),
                     ", but ", Quoted(first.name), " has ", WithCommas(first.rows));
    }
  }
  if (request.inputs.empty()) return Invalid("the request has no inputs");
  if (binary.empty()) return absl::OkStatus();
  return Invalid("the body ends with ", Counted(binary.size(), "byte"), " that no input has");
}

absl::Status ReadOptions(const element& root, InferenceRequest& request) {
  constexpr char kFlag[] = "true or false";
  PS_ASSIGN_OR_RETURN(request.id, Optional<std::string_view>(root, "id", "a text"));
  PS_ASSIGN_OR_RETURN(const auto is_binary, Parameter<bool>(root, "binary_data_output", kFlag));
  request.has_binary_outputs = is_binary.value_or(false);
  PS_ASSIGN_OR_RETURN(const auto outputs,
                      Optional<simdjson::dom::array>(root, "outputs", "an array"));
  if (!outputs) return absl::OkStatus();
  for (const element output : *outputs) {
    PS_ASSIGN_OR_RETURN(const auto name,
                        At("an output", Required<std::string_view>(output, "name", "a text")));
    PS_ASSIGN_OR_RETURN(const auto own, At("output " + Quoted(name),
                                           Parameter<bool>(output, "binary_data", kFlag)));
    request.outputs.push_back({name, own.value_or(request.has_binary_outputs)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InferenceRequest> InferenceRequest::Parse(std::string body,
                                                         std::optional<size_t> json_bytes) {
  if (json_bytes > body.size()) {
    return Invalid("Inference-Header-Content-Length is ", *json_bytes, ", but the body has only ",
                   Counted(body.size(), "byte"));
  }
  const auto memory = std::make_shared<RequestMemory>(std::move(body));
  const std::string_view whole = memory->body;
  const std::string_view json = whole.substr(0, json_bytes.value_or(whole.size()));
  PS_ASSIGN_OR_RETURN(const element root, ParseJson(json, memory->document));
  InferenceRequest request{memory};
  PS_RETURN_IF_ERROR(ReadInputs(root, whole.substr(json.size()), request));
  PS_RETURN_IF_ERROR(At("the request", ReadOptions(root, request)));
  return request;
}

}  // namespace parashard::http
