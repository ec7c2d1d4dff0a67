#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace parashard {

// The fast path for integers, by SWAR (SIMD within a register). Removes one space and an integer
// from the start of `text`, if another space follows. It reads eight bytes at a time, so it also
// returns nullopt near the end of `text`.
inline std::optional<uint64_t> TakeDigits(std::string_view& text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  static constexpr std::array<uint64_t, 9> kPowers = {
      1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  if (!text.starts_with(' ')) return std::nullopt;
  uint64_t number = 0;
  for (size_t start = 1; start + 8 <= text.size(); start += 8) {
    uint64_t digits = 0;
    std::memcpy(&digits, &text[start], 8);
    digits ^= '0' * kEachByte;
    const uint64_t above_nine = ((digits + (0x80 - 10) * kEachByte) | digits) & 0x80 * kEachByte;
    const int count = std::countr_zero(above_nine) / 8;
    // Zeros go in front. Then neighbours join to pairs, fours and eights.
    digits = count == 0 ? 0 : digits << (64 - 8 * count);
    digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
    digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
    digits = (digits * 10'000 + (digits >> 32)) & 0xffffffff;
    if (__builtin_mul_overflow(number, kPowers[count], &number) ||
        __builtin_add_overflow(number, digits, &number)) {
      break;
    }
    if (count == 8) continue;
    const size_t end = start + count;
    if (end == 1 || text[end] != ' ') break;
    text.remove_prefix(end);
    return number;
  }
  return std::nullopt;
}

}  // namespace parashard
