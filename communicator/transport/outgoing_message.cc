#include "communicator/transport/outgoing_message.h"

#include <unistd.h>

#include "common/random.h"

namespace parashard {
namespace {

// Below this, the extra system calls cost more than the copy that they save.
constexpr size_t kSmallestLoan = 64 << 10;

uint64_t NewSeal() {
  thread_local Random random(UniqueId());
  return random.Next() | 1;
}

// So that no memory is taken for a size that is a lie.
bool IsPlausible(Socket& socket, const proto::Loan& loan) {
  static const uint64_t all_memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (constexpr size_t kHarmless = 4 << 20; loan.size() <= kHarmless) return true;
  char last = 0;
  return loan.size() <= all_memory &&
         socket.ReadSender(loan.address() + loan.size() - 1, {nullptr, &last, 1});
}

}  // namespace

OutgoingMessage::~OutgoingMessage() {
  if (seal_ != nullptr) *seal_ = 0;
}

Frames OutgoingMessage::Wrap(bool lends) {
  proto::EnvelopeT envelope = envelope_;
  envelope.borrows = lends;
  Message message = message_;
  for (uint32_t i = 0; i < message.arrays.size(); ++i) {
    Buffer& array = message.arrays[i];
    if (lends && array.size() >= kSmallestLoan) {
      envelope.loans.emplace_back(reinterpret_cast<uintptr_t>(array.data()), array.size(), i);
      array = {};
    } else if (message.is_fleeting) {
      array = Buffer::CopyOf(array.view());
    }
  }
  if (!envelope.loans.empty()) {
    if (seal_ == nullptr) seal_ = std::make_unique<std::atomic<uint64_t>>(NewSeal());
    envelope.seal_address = reinterpret_cast<uintptr_t>(seal_.get());
    envelope.seal = *seal_;
  }
  return Seal(std::move(envelope), message);
}

bool Borrow(Socket& socket, Opened& opened) {
  if (opened.envelope.loans.empty()) return true;
  const auto is_sealed = [&] {
    uint64_t seal = 0;
    return socket.ReadSender(opened.envelope.seal_address, {nullptr, &seal, sizeof(seal)}) &&
           seal == opened.envelope.seal;
  };
  if (!is_sealed()) return false;
  for (const proto::Loan& loan : opened.envelope.loans) {
    if (loan.array() >= opened.message.arrays.size() || !IsPlausible(socket, loan)) return false;
    Buffer& array = opened.message.arrays[loan.array()];
    array = Buffer::Allocate(loan.size());
    if (!socket.ReadSender(loan.address(), array)) return false;
  }
  return is_sealed();
}

}  // namespace parashard
