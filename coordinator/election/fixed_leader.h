#pragma once

#include <memory>

#include "coordinator/election/election.h"

namespace parashard {

// For a coordinator that is embedded in one process. The others know only its address. The process
// itself also has the `store`, and leads for as long as it lives.
std::shared_ptr<Election> FixedLeader(Endpoint endpoint,
                                      std::shared_ptr<CoordinatorStore> store = nullptr);

// A store that ends with its process.
std::shared_ptr<CoordinatorStore> NewMemoryStore();

}  // namespace parashard
