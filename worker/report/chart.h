#pragma once

#include <optional>
#include <string>
#include <vector>

namespace parashard {

// A line chart whose lines share their x values, drawn as SVG with no script.
struct Chart {
  struct Point {
    double x;
    std::string label;
    bool is_marked = false;
  };

  struct Line {
    std::string name;
    std::vector<std::optional<double>> values;  // For each point.
  };

  // Empty if no line has a value. Lines get the classes c0, c1 and so on.
  std::string ToHtml() const;

  std::string title;
  std::string x_title;
  std::vector<Point> points;  // Ascending.
  std::vector<Line> lines;
  bool starts_at_zero = false;
  bool spans_gaps = false;  // Whether a line goes on across the points where it has no value.
};

// With few digits, as in "0.7312", "850" and "1.25M".
std::string ShortNumber(double value);

}  // namespace parashard
