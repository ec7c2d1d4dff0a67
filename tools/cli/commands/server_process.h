#pragma once

// What all kinds of `serve` do alike.

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "tools/cli/commands/commands.h"

namespace parashard {

// Where to answer clients of tables.
absl::StatusOr<Endpoint> ChooseEndpoint(const ServeFlags& flags);

// Starts the network and the endpoint of --metrics for `run`.
Exit WithRuntime(Process& process, const ServeFlags& flags,
                 absl::FunctionRef<Exit(const Runtime&)> run);

std::string ListeningLine(const Endpoint& endpoint);

// Prints `addresses`, and waits for a stop signal. Returns the server's failure if that comes
// first.
absl::Status AwaitSignal(Process& process, std::string_view addresses, const Cancellation& failure);

}  // namespace parashard
