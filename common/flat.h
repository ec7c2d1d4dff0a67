#pragma once

// Moves the object types that flatc generates (`FooT`) to and from bytes.

#include <memory>
#include <string_view>

#include "common/buffer.h"
#include "common/status.h"
#include "flatbuffers/flatbuffers.h"

namespace parashard {

template <typename Object>
Buffer Pack(const Object& object) {
  flatbuffers::FlatBufferBuilder builder(256);
  builder.Finish(Object::TableType::Pack(builder, &object));
  return Buffer::CopyOf<uint8_t>(builder.GetBufferSpan());
}

// Verifies before it reads. `bytes` must be aligned to 8. An error names `what`.
template <typename Object>
absl::StatusOr<Object> Unpack(const Buffer& bytes, std::string_view what) {
  using Table = Object::TableType;
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return Invalid(what, " is too large");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!verifier.VerifyBuffer<Table>(nullptr)) return Invalid(what, " is malformed");
  Object object;
  flatbuffers::GetRoot<Table>(bytes.data())->UnPackTo(&object);
  return object;
}

}  // namespace parashard
