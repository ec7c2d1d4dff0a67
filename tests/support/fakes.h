#pragma once

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "common/clock.h"
#include "common/os/environment.h"

namespace parashard {

class ManualClock final : public Clock {
 public:
  Seconds Now() const override { return Seconds(now_); }
  void Advance(Seconds time) { now_ += time.count(); }

 private:
  std::atomic<double> now_{0};
};

// A new folder that is removed with all it holds.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "parashard-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }
  const std::string& path() const { return path_; }

  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    std::ofstream(*this / name, std::ios::binary) << contents;
    return *this / name;
  }

 private:
  std::string path_;
};

inline Variables VariablesOf(std::map<std::string, std::string> values) {
  return [values = std::move(values)](const std::string& name) {
    return values.contains(name) ? values.at(name) : "";
  };
}

}  // namespace parashard
