#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "common/status.h"

namespace parashard {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error fails the test by throwing, so these also work in helpers that return a value.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// Succeeds if `result` is an error whose message holds all of `pieces`.
template <typename Result, typename... Pieces>
testing::AssertionResult FailsWith(const Result& result, const Pieces&... pieces) {
  const absl::Status status = StatusOf(result);
  if (!status.ok() && ((status.message().find(pieces) != std::string::npos) && ...)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status;
}

}  // namespace parashard
