#pragma once

#include <memory>
#include <string>

#include "common/io/source.h"

namespace parashard {

// For `encoding`: bytes with no byte-order mark pass as they are, unchecked.
inline constexpr char kRawBytes[] = "";

// Whether iconv can read text in `encoding`.
bool IsKnownEncoding(const std::string& encoding);

// Turns bytes into UTF-8, from the encoding that their byte-order mark names, or else from
// `encoding`. All the text before an invalid byte is given first, and then an error.
absl::StatusOr<std::unique_ptr<Source>> DecodeText(std::unique_ptr<Source> source,
                                                   const std::string& encoding = kRawBytes);

// Whether `status` is that error.
bool IsInvalidText(const absl::Status& status);

}  // namespace parashard
