#pragma once

#include <string>

#include "model/card.h"

namespace parashard {

// With this and docs/internals/checkpoint-format.md, another program can score with the tables.
std::string CardJson(const ModelCard& card);

// What follows from the card by the rules of that page: the layout of the dense table, and the keys
// of buckets and crosses. It spares the ONNX export a second copy of those rules.
std::string DerivedJson(const ModelCard& card);

}  // namespace parashard
