#include "dataset/input/files.h"

#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/io/url.h"
#include "common/os/descriptor.h"
#include "common/text.h"

namespace parashard {
namespace {

std::string Escaped(std::string_view path) {
  return absl::StrReplaceAll(
      path, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"{", "\\{"}, {"~", "\\~"}});
}

// glob(3) recurses for each folder and each pair of braces, and tries every combination of the
// braces' choices.
absl::Status CheckPatternSize(std::string_view pattern) {
  constexpr size_t kMaxSlashes = 1000;
  constexpr size_t kMaxBraces = 32;
  constexpr size_t kMaxCombinations = 100'000;
  size_t slashes = 0;
  size_t braces = 0;
  std::vector<size_t> choices;  // In each pair of braces that is open.
  double combinations = 1;
  for (size_t i = 0; i < pattern.size() && braces <= kMaxBraces; ++i) {
    if (pattern[i] == '\\' && !pattern.substr(i + 1).starts_with('/')) {
      ++i;
    } else if (pattern[i] == '/') {
      ++slashes;
    } else if (pattern[i] == '{') {
      ++braces;
      choices.push_back(1);
    } else if (pattern[i] == ',' && !choices.empty()) {
      ++choices.back();
    } else if (pattern[i] == '}' && !choices.empty()) {
      combinations *= choices.back();
      choices.pop_back();
    }
  }
  if (slashes <= kMaxSlashes && braces <= kMaxBraces && combinations <= kMaxCombinations)
    return absl::OkStatus();
  return Invalid(Quoted(pattern), " is too large a pattern. The limits are ",
                 WithCommas(kMaxSlashes), " slashes, ", kMaxBraces, " pairs of braces and ",
                 WithCommas(kMaxCombinations), " combinations of their choices.");
}

absl::StatusOr<std::vector<std::string>> Glob(const std::string& pattern) {
  glob_t found{};
  // A folder that cannot be read would otherwise be skipped silently.
  const auto is_fatal = [](const char*, int error) -> int {
    return error != ENOENT && error != ENOTDIR;
  };
  const int result = glob(pattern.c_str(), GLOB_BRACE | GLOB_TILDE | GLOB_NOSORT, is_fatal, &found);
  const absl::Status status = result == 0 || result == GLOB_NOMATCH
                                  ? absl::OkStatus()
                                  : SystemError("cannot list the files of " + pattern);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  PS_RETURN_IF_ERROR(status);
  std::ranges::sort(paths);
  return paths;
}

absl::Status AddFilesIn(const std::string& folder, bool is_nested,
                        std::vector<std::string>& paths) {
  PS_ASSIGN_OR_RETURN(const auto inside,
                      Glob(Escaped((std::filesystem::path(folder) / "").string()) + "[!_]*"));
  for (const std::string& path : inside) {
    const std::filesystem::path name = std::filesystem::path(path).filename();
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
      if (!absl::StrContains(name.string(), '='))
        return Invalid(folder, " holds the folder ", path,
                       ". Name the files in it with a pattern.");
      PS_RETURN_IF_ERROR(AddFilesIn(path, /*is_nested=*/true, paths));
    } else if (is_nested && name.has_extension() && !HasColumnarEnding(path)) {
      // A text file would not get the column that its folder stands for.
      return Invalid(std::filesystem::path(folder).parent_path().string(), " holds the folder ",
                     folder, ". Name the files in it with a pattern.");
    } else {
      paths.push_back(path);
    }
  }
  return absl::OkStatus();
}

uint32_t CountFoundFolders(const std::string& prefix, const std::string& pattern,
                           const std::string& path) {
  const auto depth = [](const std::filesystem::path& folder) {
    return std::ranges::count_if(folder, [](const auto& name) { return !name.empty(); });
  };
  std::string named = ExpandHome(prefix + pattern);
  if (std::error_code ignored; !std::filesystem::exists(named, ignored)) {
    const size_t rest = pattern.size() - std::min(pattern.find_first_of("*?[{"), pattern.size());
    named.resize(named.rfind('/', named.size() - rest) + 1);
  }
  return std::max<int64_t>(depth(path) - 1 - depth(named), 0);
}

// The paths that one pattern stands for. `prefix` is put before it, and is no pattern itself.
absl::StatusOr<std::vector<std::string>> Expand(const std::string& prefix,
                                                const std::string& pattern) {
  std::error_code ignored;
  std::vector<std::string> matches = {prefix + pattern};
  if (!std::filesystem::exists(matches[0], ignored)) {
    PS_RETURN_IF_ERROR(CheckPatternSize(pattern));
    PS_ASSIGN_OR_RETURN(matches, Glob(Escaped(prefix) + pattern));
  }
  std::vector<std::string> paths;
  for (const std::string& match : matches) {
    if (std::filesystem::is_directory(match, ignored)) {
      PS_RETURN_IF_ERROR(AddFilesIn(match, /*is_nested=*/false, paths));
    } else {
      paths.push_back(match);
    }
  }
  return paths;
}

bool IsRooted(std::string_view name) {
  return name.starts_with('/') || name.starts_with("~/") || IsUrl(name);
}

}  // namespace

bool HasColumnarEnding(std::string_view path) {
  return std::ranges::any_of(
      std::array{".parquet", ".parq", ".pq", ".arrow", ".feather"},
      [&](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

bool CanBeReadAgain(const DataFile& file) {
  std::error_code ignored;
  return IsUrl(file.path) || std::filesystem::is_regular_file(file.path, ignored);
}

std::string ExpandHome(const std::string& name) {
  const char* home = std::getenv("HOME");
  return home != nullptr && name.starts_with("~/") ? home + name.substr(1) : name;
}

std::string PathOf(const std::string& name, const std::string& folder) {
  return IsRooted(name) || folder == "." ? ExpandHome(name)
                                         : (std::filesystem::path(folder) / name).string();
}

absl::StatusOr<std::vector<DataFile>> FindFiles(const std::vector<std::string>& patterns,
                                                const std::string& folder) {
  std::vector<DataFile> files;
  std::set<std::pair<dev_t, ino_t>> seen;
  std::set<std::string> remote;
  for (const std::string& pattern : patterns) {
    if (IsUrl(pattern)) {
      if (remote.insert(pattern).second) files.push_back({pattern, pattern});
      continue;
    }
    const bool is_rooted = IsRooted(pattern);
    const std::string prefix = is_rooted ? "" : PathOf("", folder);
    PS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, Expand(prefix, pattern));
    if (paths.empty()) {
      std::error_code ignored;
      const auto base =
          std::filesystem::weakly_canonical(std::filesystem::absolute(folder, ignored), ignored);
      return absl::NotFoundError(absl::StrCat("\"", pattern, "\" matches no file",
                                              is_rooted ? "" : " in " + base.string()));
    }
    for (const std::string& path : paths) {
      struct stat info{};
      if (stat(path.c_str(), &info) != 0) return SystemError("cannot open " + path);
      if (!seen.emplace(info.st_dev, info.st_ino).second) continue;
      const uint64_t size = S_ISREG(info.st_mode) ? info.st_size : 0;
      files.push_back(
          {path, path.substr(prefix.size()), size, CountFoundFolders(prefix, pattern, path)});
    }
  }
  return files;
}

}  // namespace parashard
