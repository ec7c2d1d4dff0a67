#pragma once

namespace parashard {

// What an insert does to a row that is there already.
enum class OnConflict { kKeep, kOverwrite };

}  // namespace parashard
