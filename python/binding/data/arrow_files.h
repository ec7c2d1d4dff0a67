#pragma once

#include "dataset/format/columnar/record_batch.h"
#include "python/binding/support/interpreter.h"

namespace parashard::python {

// `open` takes a path and the file's contents or None, and returns a Reader of parashard/_arrow.py.
OpenColumnar OpenColumnarWith(nb::object open);

}  // namespace parashard::python
