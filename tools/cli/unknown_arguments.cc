#include "tools/cli/unknown_arguments.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace parashard {
namespace {

// Flags of Paddle's launcher, each with the one that takes its place.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kPaddleFlags = {{
    {"gpus", "devices"},
    {"worker_num", "trainer_num"},
    {"workers", "trainers"},
    {"ips", "master"},
}};

std::string FullName(const CLI::App& app) {
  const CLI::App* parent = app.get_parent();
  if (parent == nullptr) return app.get_name();
  return absl::StrCat(FullName(*parent), " ", app.get_name());
}

std::string AdviceOnFlag(const CLI::App& app, std::string_view flag) {
  // With the dashes, all short flags would be near each other.
  std::string_view name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  for (const auto& [theirs, ours] : kPaddleFlags) {
    if (name == theirs) name = ours;
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional() && absl::EqualsIgnoreCase(option->get_name(), name))
      return absl::StrCat(" Give ", option->get_name(), " without one.");
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  const std::string nearest = Nearest(name, known);
  return nearest.empty() ? "" : absl::StrCat(" Did you mean ", Quoted("--" + nearest), "?");
}

}  // namespace

std::optional<std::string> DescribeUnknownArgument(const CLI::App& app) {
  std::vector<std::string> unused = app.remaining();
  std::erase(unused, "--");
  if (unused.empty()) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    return chosen.empty() ? std::nullopt : DescribeUnknownArgument(*chosen[0]);
  }
  const std::string& argument = unused[0];
  if (argument.size() > 1 && argument[0] == '-') {
    const std::string flag = argument.substr(0, argument.find('='));
    return absl::StrCat("`", FullName(app), "` has no flag ", Quoted(flag), ".",
                        AdviceOnFlag(app, flag));
  }
  std::vector<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (commands.empty() || std::ranges::count(commands, argument) > 0)
    return absl::StrCat("the argument ", Quoted(argument), " is one too many.");
  return absl::StrCat("there is no command ", Quoted(argument), ".",
                      DidYouMean(argument, commands));
}

}  // namespace parashard
