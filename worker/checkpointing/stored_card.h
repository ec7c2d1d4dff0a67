#pragma once

#include <optional>

#include "checkpoint/reader.h"
#include "model/card.h"

namespace parashard {

// Returns nullopt if the checkpoint holds no built-in model.
inline absl::StatusOr<std::optional<ModelCard>> ReadCard(const CheckpointReader& checkpoint) {
  const absl::StatusOr<Buffer> encoded = checkpoint.Attachment(ModelCard::kAttachment);
  if (!encoded.ok()) return std::nullopt;
  return At(checkpoint.folder(), ModelCard::Decode(*encoded));
}

}  // namespace parashard
