#pragma once

#include <cstdint>
#include <future>
#include <vector>

namespace parashard {

// Runs body(0) to body(count - 1) all at once, and gives their results in that order.
template <typename Body>
auto InParallel(uint32_t count, Body body) {
  using Result = decltype(body(0));
  std::vector<std::future<Result>> futures;
  futures.reserve(count);
  for (uint32_t rank = 0; rank < count; ++rank)
    futures.push_back(std::async(std::launch::async, body, rank));
  std::vector<Result> results;
  results.reserve(count);
  for (auto& future : futures) results.push_back(future.get());
  return results;
}

}  // namespace parashard
