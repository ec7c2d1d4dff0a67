#include "worker/report/chart.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "worker/report/html.h"

namespace parashard {
namespace {

constexpr double kWidth = 520, kHeight = 250;
constexpr double kLeft = 56, kRight = kWidth - 14, kTop = 10, kBottom = kHeight - 42;

struct Scale {
  double operator()(double value) const {
    return high > low ? from + (value - low) / (high - low) * (to - from) : (from + to) / 2;
  }

  double low, high, from, to;
};

// 1, 2 or 5 times a power of ten, which cuts `span` into about four.
double RoundStep(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 5 >= span) return factor * power;
  }
  return 10 * power;
}

// Draws the grid, and returns its scale.
Scale DrawYAxis(double low, double high, std::string& svg) {
  const double step = RoundStep(std::max({high - low, std::abs(high) / 100, 1e-9}));
  const double first = std::floor(low / step);
  const int count = std::max(1, static_cast<int>(std::ceil(high / step) - first));
  const Scale y{first * step, (first + count) * step, kBottom, kTop};
  for (int i = 0; i <= count; ++i) {
    const double value = (first + i) * step;
    absl::StrAppendFormat(
        &svg,
        R"(<path class="grid" d="M%.0f %.1fH%.0f"/><text x="%.0f" y="%.1f" text-anchor="end">%s</text>)",
        kLeft, y(value), kRight, kLeft - 6, y(value) + 4, ShortNumber(value));
  }
  return y;
}

void DrawXAxis(const Chart& chart, const Scale& x, std::string& svg) {
  constexpr double kLabelWidth = 110;
  double free_from = 0;
  for (const Chart::Point& point : chart.points) {
    const double at = x(point.x);
    if (point.is_marked)
      absl::StrAppendFormat(&svg, R"(<path class="mark" d="M%.1f %.0fV%.0f"/>)", at, kTop, kBottom);
    if (at < free_from || at > kWidth - kLabelWidth / 3) continue;
    free_from = at + kLabelWidth;
    absl::StrAppendFormat(
        &svg,
        R"(<path class="grid" d="M%.1f %.0fv5"/><text x="%.1f" y="%.0f" text-anchor="middle">%s</text>)",
        at, kBottom, at, kBottom + 18, AsHtml(point.label));
  }
  absl::StrAppendFormat(&svg, R"(<text x="%.0f" y="%.0f" text-anchor="middle">%s</text>)",
                        (kLeft + kRight) / 2, kHeight - 4, AsHtml(chart.x_title));
}

void DrawLine(const Chart& chart, size_t index, const Scale& x, const Scale& y, std::string& svg) {
  constexpr size_t kMostDots = 150;
  const Chart::Line& line = chart.lines[index];
  std::string path;
  std::string dots;
  bool is_joined = false;
  for (size_t i = 0; i < chart.points.size(); ++i) {
    const std::optional<double> value = line.values[i];
    const double at = x(chart.points[i].x);
    if (value) absl::StrAppendFormat(&path, "%c%.1f %.1f", is_joined ? 'L' : 'M', at, y(*value));
    if (value && chart.points.size() <= kMostDots) {
      absl::StrAppendFormat(
          &dots, R"(<circle cx="%.1f" cy="%.1f" r="2.5">%s</circle>)", at, y(*value),
          HtmlElement("title", absl::StrCat(chart.points[i].label, ": ", ShortNumber(*value))));
    }
    is_joined = value || (is_joined && chart.spans_gaps);
  }
  absl::StrAppendFormat(&svg, R"(<g class="c%d"><path class="line" d="%s"/>%s</g>)", index, path,
                        dots);
}

}  // namespace

std::string ShortNumber(double value) {
  for (const auto& [unit, suffix] : {std::pair{1e9, "G"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= unit) return absl::StrFormat("%.4g%s", value / unit, suffix);
  }
  return absl::StrFormat("%.4g", value);
}

std::string Chart::ToHtml() const {
  std::vector<double> all;
  std::string legend;
  for (size_t index = 0; index < lines.size(); ++index) {
    const size_t before = all.size();
    for (const std::optional<double>& value : lines[index].values) {
      if (value) all.push_back(*value);
    }
    if (all.size() > before && lines.size() > 1) {
      absl::StrAppendFormat(&legend, R"(<span><i class="c%d"></i>%s</span>)", index,
                            AsHtml(lines[index].name));
    }
  }
  if (all.empty()) return "";
  if (starts_at_zero) all.push_back(0);
  std::string svg;
  const Scale y = DrawYAxis(std::ranges::min(all), std::ranges::max(all), svg);
  const Scale x{points.front().x, points.back().x, kLeft + 6, kRight - 6};
  DrawXAxis(*this, x, svg);
  for (size_t index = 0; index < lines.size(); ++index) DrawLine(*this, index, x, y, svg);
  return absl::StrFormat(
             R"(<figure><figcaption>%s%s</figcaption><svg viewBox="0 0 %.0f %.0f" role="img" aria-label="%s">%s</svg></figure>)",
             HtmlElement("b", title), legend, kWidth, kHeight, AsHtml(title), svg) +
         "\n";
}

}  // namespace parashard
