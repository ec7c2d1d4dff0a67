#pragma once

// The errors by which an elastic job's coordinator steers its trainers. See elastic_rendezvous.h.

#include <string_view>

#include "communicator/transport/error_subject.h"

namespace parashard {

inline constexpr char kTrainersSubject[] = "the trainers";

// Ends a trainer's work in one generation. It is to join the next.
inline absl::Status Regrouping(std::string_view what = "are regrouping") {
  return ErrorAbout(kTrainersSubject, absl::StatusCode::kUnavailable,
                    absl::StrCat(kTrainersSubject, " ", what));
}
inline bool IsRegrouping(const absl::Status& status) {
  return absl::IsUnavailable(status) && SubjectOf(status) == kTrainersSubject;
}

// The answer to a trainer that was waiting to join when the job succeeded.
inline absl::Status JobIsDone() {
  return ErrorAbout(kTrainersSubject, absl::StatusCode::kOutOfRange,
                    absl::StrCat(kTrainersSubject, " have finished the job without this one"));
}
inline bool IsJobDone(const absl::Status& status) {
  return absl::IsOutOfRange(status) && SubjectOf(status) == kTrainersSubject;
}

}  // namespace parashard
