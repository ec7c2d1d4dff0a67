#pragma once

#include "tools/cli/commands/python_host.h"

namespace parashard {

// Runs the `parashard` command, and returns its exit status. Call it once, before any thread
// starts. With no `python`, a job that needs one replaces this process with it.
int RunCommand(int argc, char** argv, const PythonHost* python);

}  // namespace parashard
