#include "communicator/transport/outgoing_message.h"

#include <unistd.h>

#include "common/random.h"

namespace parashard {
namespace {

// Below this, the extra system calls cost more than the copy that they save.
constexpr size_t kMinReferenceBytes = 64 << 10;

uint64_t NewGuard() {
  thread_local Random random(UniqueId());
  return random.Next() | 1;
}

// Checks a large size before memory is allocated for it.
bool IsPlausible(Socket& socket, const proto::ArrayReference& reference) {
  static const uint64_t all_memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (constexpr size_t kHarmless = 4 << 20; reference.size() <= kHarmless) return true;
  char last = 0;
  return reference.size() <= all_memory &&
         socket.ReadSender(reference.address() + reference.size() - 1, {nullptr, &last, 1});
}

}  // namespace

OutgoingMessage::~OutgoingMessage() {
  if (guard_ != nullptr) *guard_ = 0;
}

Frames OutgoingMessage::Encode(bool by_reference) {
  proto::EnvelopeT envelope = envelope_;
  envelope.accepts_references = by_reference;
  Message message = message_;
  for (uint32_t i = 0; i < message.arrays.size(); ++i) {
    Buffer& array = message.arrays[i];
    if (by_reference && array.size() >= kMinReferenceBytes) {
      envelope.references.emplace_back(reinterpret_cast<uintptr_t>(array.data()), array.size(), i);
      array = {};
    } else if (message.copies_on_send) {
      array = Buffer::CopyOf(array.view());
    }
  }
  if (!envelope.references.empty()) {
    if (guard_ == nullptr) guard_ = std::make_unique<std::atomic<uint64_t>>(NewGuard());
    envelope.guard_address = reinterpret_cast<uintptr_t>(guard_.get());
    envelope.guard = *guard_;
  }
  return EncodeMessage(std::move(envelope), message);
}

bool CopyReferencedArrays(Socket& socket, ReceivedMessage& opened) {
  if (opened.envelope.references.empty()) return true;
  const auto has_guard = [&] {
    uint64_t guard = 0;
    return socket.ReadSender(opened.envelope.guard_address, {nullptr, &guard, sizeof(guard)}) &&
           guard == opened.envelope.guard;
  };
  if (!has_guard()) return false;
  for (const proto::ArrayReference& reference : opened.envelope.references) {
    if (reference.array() >= opened.message.arrays.size() || !IsPlausible(socket, reference))
      return false;
    Buffer& array = opened.message.arrays[reference.array()];
    array = Buffer::Allocate(reference.size());
    if (!socket.ReadSender(reference.address(), array)) return false;
  }
  return has_guard();
}

}  // namespace parashard
