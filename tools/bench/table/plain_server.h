#pragma once

// The baseline: what one would write in an afternoon. ZeroMQ in front of absl::flat_hash_map,
// one key at a time. It gets the product's compiler flags, allocator settings and initializer.

#include <memory>

#include "tools/bench/table/table_system.h"

namespace parashard {

// This program calls RunPlainServer when given this flag and a path.
inline constexpr char kPlainServerFlag[] = "--plain-server";

[[noreturn]] void RunPlainServer(const std::string& ipc_path);

// Its client takes ipc:// for kOneHost, and otherwise TCP in the clear.
absl::StatusOr<std::unique_ptr<TableSystem>> StartPlainSystem(const std::string& folder,
                                                              Route route);

}  // namespace parashard
