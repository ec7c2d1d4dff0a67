#pragma once

#include "dataset/schema/schema.h"
#include "proto/model_generated.h"

namespace parashard {

proto::FeatureSchemaT EncodeSchema(const Schema& schema);
Schema DecodeSchema(const proto::FeatureSchemaT& encoded);

}  // namespace parashard
