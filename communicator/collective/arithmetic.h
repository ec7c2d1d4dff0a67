#pragma once

// The CUDA library shares these, so this header includes none of the libraries.

namespace parashard {

enum class DataType { kFloat16, kBfloat16, kFloat32, kFloat64, kInt32, kInt64, kUint8 };

// Integers wrap. On the host, their average is rounded toward zero, and a NaN wins a maximum or a
// minimum.
enum class ReduceOp { kSum, kMax, kMin, kProd, kAvg };

}  // namespace parashard
