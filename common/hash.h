#pragma once

// These hashes are part of the checkpoint format. Changing one orphans stored rows.

#include <cstdint>
#include <string_view>

namespace parashard {

// The name of a row. Every value is valid.
using Key = uint64_t;

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// One step of SplitMix64 from the state `x`: a bijection that spreads every input bit.
constexpr uint64_t Mix(uint64_t x) {
  x += kGoldenRatio;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// The inverse of Mix.
constexpr uint64_t Unmix(uint64_t x) {
  x = (x ^ (x >> 31) ^ (x >> 62)) * 0x319642b2d24d8ec3;
  x = (x ^ (x >> 27) ^ (x >> 54)) * 0x96de1b173f119089;
  return (x ^ (x >> 30) ^ (x >> 60)) - kGoldenRatio;
}
static_assert(Unmix(Mix(0x0123456789abcdef)) == 0x0123456789abcdef);

// XXH3, 64 bits.
uint64_t HashBytes(std::string_view bytes, uint64_t seed = 0);

// Turns the features of one namespace into keys. The namespace's ASCII case is ignored,
// as the case of column names is.
class FeatureHasher {
 public:
  explicit FeatureHasher(std::string_view name_space);

  // "13.0" is "13": pandas writes a column of whole numbers so once it has a gap.
  Key operator()(std::string_view text) const {
    const bool is_whole = text.ends_with(".0") && text.size() > 2 &&
                          text.find_first_not_of("-0123456789") == text.size() - 2;
    return HashBytes(is_whole ? text.substr(0, text.size() - 2) : text, seed_);
  }

  // A numeric id is its own key in the empty namespace.
  Key operator()(uint64_t id) const { return is_empty_ ? id : Mix(id ^ seed_); }
  // The numeric id that has this key.
  uint64_t IdOf(Key key) const { return is_empty_ ? key : Unmix(key) ^ seed_; }

 private:
  uint64_t seed_;
  bool is_empty_;
};

}  // namespace parashard
