#include "dataset/format/columnar/hive.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace parashard {
namespace {

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string byte;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           absl::HexStringToBytes(text.substr(i + 1, 2), &byte);
    decoded += is_escape ? byte[0] : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

}  // namespace

std::vector<HiveColumn> HiveColumnsOf(std::string_view path) {
  const std::vector<std::string_view> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::vector<HiveColumn> columns;
  for (uint32_t height = 1; height < names.size(); ++height) {
    const std::string_view folder = names[names.size() - 1 - height];
    const size_t mark = folder.find('=');
    if (mark == folder.npos || mark == 0) continue;
    const std::string_view value = folder.substr(mark + 1);
    columns.push_back({PercentDecoded(folder.substr(0, mark)),
                       value == "__HIVE_DEFAULT_PARTITION__" ? "" : PercentDecoded(value), height});
  }
  return columns;
}

}  // namespace parashard
