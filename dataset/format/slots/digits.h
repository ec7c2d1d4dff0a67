#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace parashard {

// The first eight bytes of `text`, with zeros for those that it lacks.
inline uint64_t LoadEightBytes(std::string_view text) {
  uint64_t bytes = 0;
  if (text.size() >= 8) [[likely]] {
    std::memcpy(&bytes, text.data(), 8);
    return bytes;
  }
  for (size_t i = 0; i < text.size(); ++i)
    bytes |= uint64_t{static_cast<uint8_t>(text[i])} << 8 * i;
  return bytes;
}

// The number whose digits are these bytes, each from 0 to 9, with the leading one lowest.
inline uint64_t JoinEightDigits(uint64_t digits) {
  // Neighbours join to pairs, fours and eights.
  digits = (digits * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
  digits = (digits * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
  return digits * (uint64_t{10'000} << 32 | 1) >> 32;
}

// The fast path for integers, by SWAR (SIMD within a register). Removes one space and an integer
// from the start of `text`, if another space or the end follows.
inline std::optional<uint64_t> TakeDigits(std::string_view& text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  static constexpr std::array<uint64_t, 9> kPowers = {
      1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  if (!text.starts_with(' ')) return std::nullopt;
  std::string_view rest = text.substr(1);
  uint64_t number = 0;
  // Returns false if the number overflows.
  const auto append = [&](uint64_t digits, int count) {
    return !__builtin_mul_overflow(number, kPowers[count], &number) &&
           !__builtin_add_overflow(number, JoinEightDigits(digits), &number);
  };
  while (true) {
    const uint64_t digits = LoadEightBytes(rest) ^ '0' * kEachByte;
    const uint64_t above_nine = ((digits + (0x80 - 10) * kEachByte) | digits) & 0x80 * kEachByte;
    if (above_nine == 0) {
      if (!append(digits, 8)) return std::nullopt;
      rest.remove_prefix(8);
      continue;
    }
    const int count = std::countr_zero(above_nine) / 8;
    // Zeros go in front. It takes two shifts, as one by 64 bits is undefined.
    if (!append(digits << 8 << (56 - 8 * count), count)) return std::nullopt;
    rest.remove_prefix(count);
    break;
  }
  const bool has_digits = rest.size() + 1 < text.size();
  if (!has_digits || !(rest.empty() || rest.front() == ' ')) return std::nullopt;
  text = rest;
  return number;
}

}  // namespace parashard
