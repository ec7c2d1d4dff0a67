#include "gpu/ranks/round.h"

#include <algorithm>
#include <bit>

namespace parashard {

using Numbers = PassRanks::Numbers;

absl::StatusOr<Round> Round::Hold(PassRanks& ranks, const RoundRequest& own,
                                  const Interrupt& interrupt) {
  Round round(ranks.rank());
  Numbers words = {static_cast<uint64_t>(own.intent), static_cast<uint64_t>(own.missing),
                   own.samples, own.can_repeat};
  const size_t head = words.size();
  for (size_t table = 0; table < own.rates.size(); ++table) {
    words.push_back(std::bit_cast<uint64_t>(own.rates[table]));
    words.insert(words.end(), own.counts[table].begin(), own.counts[table].end());
  }
  PS_ASSIGN_OR_RETURN(const auto all, ranks.Gather(words, interrupt));
  for (const Numbers& said : all) {
    RoundRequest& call = round.calls_.emplace_back(
        RoundRequest{static_cast<RoundRequest::Intent>(said[0]), static_cast<OnMissing>(said[1]),
                     said[2], said[3] != 0});
    for (auto word = said.begin() + head; word != said.end(); word += 1 + ranks.count()) {
      call.rates.push_back(std::bit_cast<double>(*word));
      call.counts.emplace_back(word + 1, word + 1 + ranks.count());
    }
  }
  return round;
}

std::optional<size_t> Round::Find(RoundRequest::Intent intent) const {
  const auto found = std::ranges::find(calls_, intent, &RoundRequest::intent);
  return found == calls_.end() ? std::nullopt : std::optional<size_t>(found - calls_.begin());
}

std::optional<RowTraffic> Round::TrafficOf(RoundRequest::Intent intent, OnMissing missing) const {
  const OwnerCounts none(calls_[0].counts.size(), Numbers(calls_.size()));
  RowTraffic traffic{none, none};
  bool names_rows = false;
  for (size_t trainer = 0; trainer < calls_.size(); ++trainer) {
    const RoundRequest& call = calls_[trainer];
    if (call.intent != intent || call.missing != missing || call.counts == none) continue;
    names_rows = true;
    if (trainer == rank_) traffic.as_requester = call.counts;
    for (size_t table = 0; table < none.size(); ++table) {
      traffic.as_owner[table][trainer] = call.counts[table][rank_];
    }
  }
  return names_rows ? std::optional(traffic) : std::nullopt;
}

}  // namespace parashard
