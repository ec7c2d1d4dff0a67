#include "tools/cli/command_line.h"

int main(int argc, char** argv) { return parashard::RunCommand(argc, argv, /*python=*/nullptr); }
