#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace parashard {

// Safe between tags, and in an attribute that has quotes.
inline std::string AsHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

inline std::string HtmlElement(std::string_view tag, std::string_view text) {
  return absl::StrCat("<", tag, ">", AsHtml(text), "</", tag, ">");
}

}  // namespace parashard
