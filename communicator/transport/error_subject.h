#pragma once

// An error's subject is the peer or operation whose name begins its message. It is kept in the
// status's payload, and sent along with the status, so that an error that passes through several
// layers or processes names its subject only once.

#include <string>
#include <string_view>

#include "absl/strings/cord.h"
#include "common/status.h"

namespace parashard {

inline constexpr char kSubjectPayload[] = "parashard/subject";

// Empty if the error has none.
inline std::string SubjectOf(const absl::Status& error) {
  return std::string(error.GetPayload(kSubjectPayload).value_or(absl::Cord()));
}

// An error whose `message` begins with `subject`, which may be empty.
inline absl::Status ErrorAbout(std::string_view subject, absl::StatusCode code,
                               std::string_view message) {
  absl::Status error(code, message);
  if (!subject.empty()) error.SetPayload(kSubjectPayload, absl::Cord(subject));
  return error;
}

// The same error under another code.
inline absl::Status WithCode(absl::StatusCode code, const absl::Status& error) {
  return ErrorAbout(SubjectOf(error), code, error.message());
}

// Like At, but leaves an error as it is if it has this subject already.
inline absl::Status AtSubject(std::string_view subject, const absl::Status& status) {
  if (status.ok() || SubjectOf(status) == subject) return status;
  return ErrorAbout(subject, status.code(), At(subject, status).message());
}

}  // namespace parashard
