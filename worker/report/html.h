#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace parashard {

inline constexpr char kPageHead[] = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin-top: 2rem }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0 }
span { margin-left: 1rem; font-size: .9rem; white-space: nowrap }
i { display: inline-block; width: .7rem; height: .7rem; margin-right: .3rem; background: currentColor }
svg { width: 100%; font-size: 12px; fill: currentColor }
.grid { stroke: #8884 }
.mark { stroke: #d55e0088; stroke-width: 3 }
.line { fill: none; stroke: currentColor; stroke-width: 1.8 }
.c0 { color: #0072b2 } .c1 { color: #e69f00 } .c2 { color: #009e73 }
.c3 { color: #cc79a7 } .c4 { color: #999 } .c5 { color: #56b4e9 }
.bar { display: flex; margin-bottom: .4rem } .bar i { height: 1.6rem; margin: 0 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #8884; text-align: right; white-space: nowrap }
th:first-child, td:first-child, th:last-child, td:last-child { text-align: left }
td:last-child { white-space: normal; overflow-wrap: anywhere; min-width: 10rem }
</style>
)";

// Safe between tags, and in an attribute that has quotes.
inline std::string AsHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

inline std::string HtmlElement(std::string_view tag, std::string_view text) {
  return absl::StrCat("<", tag, ">", AsHtml(text), "</", tag, ">");
}

}  // namespace parashard
