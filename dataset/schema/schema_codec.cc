#include "dataset/schema/schema_codec.h"

#include <memory>

namespace parashard {

proto::FeatureSchemaT EncodeSchema(const Schema& schema) {
  proto::FeatureSchemaT encoded;
  encoded.dense = schema.dense;
  for (const Slot& slot : schema.slots) {
    encoded.slots.push_back(std::make_unique<proto::SlotT>(proto::SlotT{{},
                                                                        slot.name,
                                                                        slot.name_space,
                                                                        slot.mean,
                                                                        slot.separator,
                                                                        slot.weight_separator,
                                                                        slot.last}));
    for (const TimePart part : slot.time)
      encoded.slots.back()->time.push_back(static_cast<uint8_t>(part));
  }
  return encoded;
}

Schema DecodeSchema(const proto::FeatureSchemaT& encoded) {
  Schema schema{.dense = encoded.dense};
  for (const auto& slot : encoded.slots) {
    schema.slots.push_back({slot->name, slot->name_space, slot->mean, slot->separator,
                            slot->weight_separator, slot->last});
    for (const uint8_t part : slot->time)
      schema.slots.back().time.push_back(static_cast<TimePart>(part));
  }
  return schema;
}

}  // namespace parashard
