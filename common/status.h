#pragma once

// Errors are absl::Status values. These helpers make and forward them.

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace parashard {

// An InvalidArgument error whose message is the concatenation of `pieces`.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// A FailedPrecondition error: the request is well formed, but the state forbids it.
template <typename... Pieces>
absl::Status Refused(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

// Puts "`where`: " before the message of an error. OK stays OK.
inline absl::Status At(std::string_view where, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> At(std::string_view where, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(where, result.status());
}

}  // namespace parashard

#define PS_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status ps_status = (expression); !ps_status.ok()) return ps_status; \
  } while (false)

#define PS_JOIN_TOKENS(a, b) a##b
#define PS_JOIN(a, b) PS_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PS_ASSIGN_OR_RETURN(target, expression)                                         \
  auto PS_JOIN(ps_result, __LINE__) = (expression);                                     \
  if (!PS_JOIN(ps_result, __LINE__).ok()) return PS_JOIN(ps_result, __LINE__).status(); \
  target = *std::move(PS_JOIN(ps_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
