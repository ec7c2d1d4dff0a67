#pragma once

namespace parashard {

// What a pull gives for a key that has no row.
enum class OnMissing { kInitialValue, kZeros };

}  // namespace parashard
