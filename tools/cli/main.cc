#include "tools/cli/commands.h"

int main(int argc, char** argv) { return opperf::tools::run_command_line(argc, argv); }
