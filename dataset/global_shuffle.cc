#include "dataset/global_shuffle.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/random.h"
#include "communicator/collective/swap_buffers.h"

namespace parashard {
namespace {

// Precedes the arrays that one rank sends another in a round.
struct Header {
  int64_t has_more, dense_count, slot_count, tag_count, samples, ids, id_weights, tag_text,
      more_labels;
};

// Calls `visit(array, length)` for each array of samples that `header` describes.
template <typename Visit>
void ForEachArray(Samples& samples, const Header& header, Visit visit) {
  visit(samples.labels, header.samples);
  visit(samples.more_labels, header.more_labels);
  visit(samples.weights, header.samples);
  visit(samples.dense, header.samples * header.dense_count);
  visit(samples.offsets, header.samples * header.slot_count + 1);
  visit(samples.ids, header.ids);
  visit(samples.id_weights, header.id_weights);
  visit(samples.tag_offsets, header.samples * header.tag_count + 1);
  visit(samples.tag_text, header.tag_text);
}

Header HeaderOf(const Samples& samples, bool has_more) {
  return {has_more ? 1 : 0,
          static_cast<int64_t>(samples.dense_count),
          static_cast<int64_t>(samples.slot_count),
          static_cast<int64_t>(samples.tag_count),
          static_cast<int64_t>(samples.size()),
          std::ssize(samples.ids),
          std::ssize(samples.id_weights),
          std::ssize(samples.tag_text),
          std::ssize(samples.more_labels)};
}

// Includes the header.
size_t BytesOf(const Header& header) {
  Samples prototype(0, 0);
  size_t bytes = sizeof(Header);
  ForEachArray(prototype, header,
               [&](const auto& array, int64_t length) { bytes += length * sizeof(array[0]); });
  return bytes;
}

Buffer Pack(Samples samples, bool has_more) {
  const Header header = HeaderOf(samples, has_more);
  Buffer packed = Buffer::Allocate(BytesOf(header));
  packed.As<Header>()[0] = header;
  char* out = packed.data() + sizeof(Header);
  ForEachArray(samples, header, [&](const auto& array, int64_t length) {
    out = std::copy_n(reinterpret_cast<const char*>(array.data()), length * sizeof(array[0]), out);
  });
  return packed;
}

Samples Unpack(const Buffer& packed, const Header& header) {
  Samples samples(header.dense_count, header.slot_count, header.tag_count);
  const char* next = packed.data() + sizeof(Header);
  ForEachArray(samples, header, [&](auto& array, int64_t length) {
    array.resize(length);
    const size_t bytes = length * sizeof(array[0]);
    std::copy_n(std::exchange(next, next + bytes), bytes, reinterpret_cast<char*>(array.data()));
  });
  return samples;
}

// Sends each rank its part, and appends what they send to `shuffled`. Returns whether any has more.
absl::StatusOr<bool> Exchange(Group& group, std::vector<Samples> parts, bool has_more,
                              std::vector<Samples>& shuffled, const Interrupt& interrupt) {
  const Header own = HeaderOf(parts[0], has_more);
  std::vector<Buffer> sent;
  sent.reserve(parts.size());
  for (Samples& part : parts) sent.push_back(Pack(std::move(part), has_more));
  PS_ASSIGN_OR_RETURN(const std::vector<Buffer> received,
                      SwapBuffers(group, std::move(sent), interrupt));
  for (size_t i = 0; i < received.size(); ++i) {
    const Buffer& packed = received[i];
    if (packed.size() < sizeof(Header) || packed.size() != BytesOf(packed.As<Header>()[0]))
      return Invalid("trainer ", group.ranks()[i], " is not shuffling samples as this one is");
    const Header& header = packed.As<Header>()[0];
    if (header.dense_count != own.dense_count || header.slot_count != own.slot_count ||
        header.tag_count != own.tag_count) {
      return Invalid("trainer ", group.ranks()[i], " has other slots than this one");
    }
    has_more |= header.has_more != 0;
    if (header.samples > 0) shuffled.push_back(Unpack(packed, header));
  }
  return has_more;
}

}  // namespace

absl::Status GlobalShuffle(Group& group, std::vector<Samples>& blocks, const Samples& empty,
                           uint64_t seed, const Interrupt& interrupt, size_t round_bytes) {
  std::vector<Samples> own = std::exchange(blocks, {});
  std::vector<Samples> shuffled;
  Random random(seed);
  std::vector<uint32_t> ranks(group.ranks().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  uint64_t assigned = 0;
  for (bool has_more = true; has_more;) {
    std::vector<Samples> parts(ranks.size(), empty);
    for (size_t bytes = 0; !own.empty() && bytes < round_bytes; own.pop_back()) {
      for (size_t row = 0; row < own.back().size(); ++row, ++assigned) {
        if (assigned % ranks.size() == 0) random.Shuffle<uint32_t>(ranks);
        parts[ranks[assigned % ranks.size()]].Append(own.back(), row);
      }
      bytes += own.back().bytes();
    }
    PS_ASSIGN_OR_RETURN(has_more,
                        Exchange(group, std::move(parts), !own.empty(), shuffled, interrupt));
  }
  blocks = std::move(shuffled);
  return absl::OkStatus();
}

}  // namespace parashard
