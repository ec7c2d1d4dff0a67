#include "tools/bench/harness/figures.h"

#include <unistd.h>

#include <sstream>

#include "absl/strings/str_join.h"
#include "common/os/environment.h"
#include "common/os/subprocess.h"

namespace parashard {

absl::StatusOr<std::string> PeersPython(std::string_view peer) {
  return Required(ProcessVariable, absl::StrCat("PARASHARD_", peer, "_PYTHON"),
                  "a Python that has this peer");
}

absl::StatusOr<std::vector<double>> RunForFigures(const std::vector<std::string>& arguments,
                                                  size_t count) {
  PS_ASSIGN_OR_RETURN(Pipe output, Pipe::Create());
  PS_ASSIGN_OR_RETURN(
      const auto process,
      Subprocess::Start(
          {.arguments = arguments, .descriptors = {{STDOUT_FILENO, output.write_end.get()}}}));
  output.write_end.Close();
  std::stringstream text;
  for (char c = 0; read(output.read_end.get(), &c, 1) == 1;) text << c;
  for (std::string word; text >> word && word != "figures:";) {
  }
  std::vector<double> figures(count);
  for (double& figure : figures) text >> figure;
  if (!text) return absl::UnknownError("this has failed: " + absl::StrJoin(arguments, " "));
  return figures;
}

}  // namespace parashard
