#pragma once

#include <memory>
#include <string>

#include "common/status.h"
#include "proto/server_folder_generated.h"

namespace parashard {

// Null stands for OK.
inline std::unique_ptr<proto::StoredStatusT> EncodeStatus(const absl::Status& status) {
  if (status.ok()) return nullptr;
  return std::make_unique<proto::StoredStatusT>(
      proto::StoredStatusT{.code = status.raw_code(), .text = std::string(status.message())});
}

inline absl::Status DecodeStatus(const std::unique_ptr<proto::StoredStatusT>& stored) {
  if (stored == nullptr) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(stored->code), stored->text};
}

}  // namespace parashard
