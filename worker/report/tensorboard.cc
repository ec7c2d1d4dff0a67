#include "worker/report/tensorboard.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <vector>

#include "absl/crc/crc32c.h"
#include "common/telemetry/metrics.h"

namespace parashard {
namespace {

// The few fields of the Event and Summary messages need no Protocol Buffers library.
enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

template <typename T>
std::string Fixed(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string Field(int number, WireType type, const std::string& value) {
  return Varint(number << 3 | type) + (type == kBytes ? Varint(value.size()) : "") + value;
}

std::string WithChecksum(const std::string& bytes) {
  constexpr uint32_t kMask = 0xa282ead8;
  return bytes + Fixed(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + kMask);
}

// An Event, framed as a TFRecord.
std::string Event(double wall_time, const std::string& fields) {
  const std::string event = Field(1, kFixed64, Fixed(wall_time)) + fields;
  return WithChecksum(Fixed(uint64_t{event.size()})) + WithChecksum(event);
}

bool IsMetric(std::string_view field) {
  return field == "rows" || field == "samples_per_second" || field.ends_with("loss") ||
         field.ends_with("auc") || field.ends_with("calibration");
}

}  // namespace

std::string EventEncoder::EncodeAll(const Records& records) {
  std::string bytes = Event(UnixTime(), Field(3, kBytes, "brain.Event:2"));
  for (const MetricsRecord& record : records) bytes += Encode(record);
  return bytes;
}

std::string EventEncoder::Encode(const MetricsRecord& record) {
  step_ = std::clamp<double>(record.Get("total_samples").value_or(step_), 0, 0x1p62);
  std::string summary;
  for (const auto& [field, value] : record.values) {
    if (!IsMetric(field)) continue;
    summary += Field(1, kBytes,
                     Field(1, kBytes, field + "/" + record.event) +
                         Field(2, kFixed32, Fixed(static_cast<float>(value))));
  }
  if (summary.empty()) return "";
  return Event(record.Get("time").value_or(0),
               Field(2, kVarint, Varint(step_)) + Field(5, kBytes, summary));
}

absl::StatusOr<std::unique_ptr<WritableFile>> ReplaceEventFile(FileSystem& files,
                                                               const std::string& folder,
                                                               const std::string& contents) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  for (const std::string& name : names) {
    if (name.starts_with(kEventFileStem))
      PS_RETURN_IF_ERROR(files.Remove(absl::StrCat(folder, "/", name)));
  }
  PS_ASSIGN_OR_RETURN(auto file,
                      files.Create(absl::StrCat(folder, "/", kEventFileStem, ".",
                                                static_cast<uint64_t>(1000 * UnixTime()))));
  PS_RETURN_IF_ERROR(file->Append(contents));
  return file;
}

}  // namespace parashard
