#include "tests/support/gpu/fake_links.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "communicator/collective/algorithms/combine.h"
#include "gpu/device/host_backend.h"

namespace parashard {
namespace {

using enum Transfer::Kind;

struct Card {
  bool is_stalled = false;
  std::string failure;
  FakeLinks::Counts counts;
};

// One rank's end of a communicator.
struct End {
  bool can_move() const { return card != nullptr && !card->is_stalled && !has_ended; }

  Card* card = nullptr;  // Null until it has been opened.
  bool has_ended = false;
  std::list<Transfer> pending;
};

size_t BytesOf(const Transfer& transfer) { return transfer.count * SizeOf(transfer.type); }

bool IsPairwise(const Transfer& transfer) {
  return transfer.kind == kSend || transfer.kind == kRecv;
}

bool IsCollective(const Transfer& transfer) {
  return transfer.kind != kCopy && !IsPairwise(transfer);
}

// The memory that a transfer reads and writes, on the rank `rank` of `size`.
struct Footprint {
  using Bytes = std::span<const char>;

  Footprint(const Transfer& transfer, int size, int rank) {
    const size_t part = BytesOf(transfer);
    const auto bytes = [&](const void* first, bool has_all_parts) {
      if (first == nullptr) return Bytes();
      return Bytes(static_cast<const char*>(first), has_all_parts ? size * part : part);
    };
    read = bytes(transfer.from, transfer.kind == kReduceScatter);
    written = bytes(transfer.to, transfer.kind == kAllGather);
    const auto own_part = [&](Bytes all) {
      return all.size() > part ? all.subspan(rank * part) : all;
    };
    is_in_place = own_part(read).data() == own_part(written).data();
  }

  bool Writes(Bytes used) const {
    return written.data() < used.data() + used.size() &&
           used.data() < written.data() + written.size();
  }

  Bytes read;
  Bytes written;
  bool is_in_place;
};

// Whether `writer` would change what `other` uses, were they to run at once.
bool Disturbs(const Transfer& writer, const Transfer& other, int size, int rank) {
  const Footprint own(writer, size, rank);
  if (&writer == &other) return !own.is_in_place && own.Writes(own.read);
  const Footprint others(other, size, rank);
  return writer.kind != kCopy && other.kind != kCopy &&
         (own.Writes(others.read) || own.Writes(others.written));
}

struct Communicator {
  void Progress() {
    while (misuse == nullptr && (MoveCollective() || MovePair())) {
    }
    const auto waits = [](const End& end) { return end.can_move() && !end.pending.empty(); };
    if (misuse == nullptr && std::ranges::all_of(ends, waits)) {
      misuse = "misuse: all ranks wait, but their transfers do not match";
    }
  }

  bool MoveCollective() {
    std::vector<std::list<Transfer>::iterator> parts;
    for (End& end : ends) {
      parts.push_back(std::ranges::find_if(end.pending, IsCollective));
      if (!end.can_move() || parts.back() == end.pending.end()) return false;
    }
    const auto terms = [](const Transfer& t) {
      return std::tie(t.kind, t.count, t.type, t.op, t.peer);
    };
    const Transfer first = *parts[0];
    const int size = static_cast<int>(parts.size());
    std::vector<Buffer> inputs;
    for (int rank = 0; rank < size; ++rank) {
      if (terms(*parts[rank]) != terms(first)) {
        misuse = "misuse: the ranks' collectives differ";
        return false;
      }
      if (first.kind == kBroadcast && rank != first.peer) continue;
      inputs.push_back(Buffer::CopyOf(Footprint(*parts[rank], size, rank).read));
    }
    const size_t bytes = BytesOf(first);
    const bool has_all_parts = first.kind == kAllGather || first.kind == kReduceScatter;
    const Buffer result = Buffer::Allocate(has_all_parts ? size * bytes : bytes);
    if (first.kind == kAllGather) {
      for (int rank = 0; rank < size; ++rank) {
        std::memcpy(result.data() + rank * bytes, inputs[rank].data(), bytes);
      }
    } else {
      Combine(first.type, first.op, inputs, result);
    }
    for (int rank = 0; rank < size; ++rank) {
      if (first.kind == kReduceScatter) {
        std::memcpy(parts[rank]->to, result.data() + rank * bytes, bytes);
      } else if (first.kind != kReduce || rank == first.peer) {
        std::memcpy(parts[rank]->to, result.data(), result.size());
      }
      ends[rank].pending.erase(parts[rank]);
    }
    return true;
  }

  bool MovePair() {
    for (int from = 0; from < std::ssize(ends); ++from) {
      for (int to = 0; to < std::ssize(ends); ++to) {
        if (!ends[from].can_move() || !ends[to].can_move()) continue;
        const auto find = [&](int rank, Transfer::Kind kind, int peer) {
          return std::ranges::find_if(ends[rank].pending, [&](const Transfer& transfer) {
            return transfer.kind == kind && transfer.peer == peer;
          });
        };
        const auto send = find(from, kSend, to);
        const auto recv = find(to, kRecv, from);
        if (send == ends[from].pending.end() || recv == ends[to].pending.end()) continue;
        if (BytesOf(*send) != BytesOf(*recv)) {
          misuse = "misuse: a send and its receive differ in size";
          return false;
        }
        std::memcpy(recv->to, send->from, BytesOf(*send));
        ends[from].pending.erase(send);
        ends[to].pending.erase(recv);
        return true;
      }
    }
    return false;
  }

  std::vector<End> ends;
  bool is_connected = false;
  Failure misuse = nullptr;
};

}  // namespace

struct FakeLinks::SharedState {
  std::mutex mutex;
  std::condition_variable unstalled;
  std::deque<Card> cards;
  std::deque<Communicator> communicators;  // An id is one more than the index.
};

namespace {

using SharedState = FakeLinks::SharedState;

Failure FailureOf(const Card& card) {
  return card.failure.empty() ? nullptr : card.failure.c_str();
}

class FakeLink final : public Link {
 public:
  FakeLink(SharedState& shared, Communicator& communicator, int rank)
      : shared_(shared), communicator_(communicator), rank_(rank), end_(communicator.ends[rank]) {}
  ~FakeLink() override { ABSL_CHECK(end_.has_ended) << "a link is deleted while it is open"; }

  Failure Poll(bool& is_done) override {
    const auto lock = Enter();
    if (const Failure failure = FailureOf(*end_.card)) return failure;
    communicator_.is_connected |= std::ranges::all_of(communicator_.ends, &End::can_move);
    communicator_.Progress();
    is_done = is_idle_ = communicator_.is_connected && end_.can_move() && end_.pending.empty();
    return is_done ? nullptr : communicator_.misuse;
  }

  Failure Start(const Event&, const Transfer* transfers, size_t count) override {
    const auto lock = Enter();
    ABSL_CHECK(std::exchange(is_idle_, false)) << "a batch starts on a link that is busy";
    if (const Failure failure = FailureOf(*end_.card)) return failure;
    ++end_.card->counts.batches;
    const std::span batch(transfers, count);
    const int size = static_cast<int>(communicator_.ends.size());
    for (const Transfer& transfer : batch) {
      ++end_.card->counts.transfers[transfer.kind];
      ABSL_CHECK(transfer.count > 0 && !(IsPairwise(transfer) && transfer.peer == rank_));
      for (const Transfer& other : batch) {
        ABSL_CHECK(!Disturbs(transfer, other, size, rank_)) << "transfers of a batch share memory";
      }
      if (transfer.kind == kCopy) {
        std::memcpy(transfer.to, transfer.from, BytesOf(transfer));
      } else {
        end_.pending.push_back(transfer);
      }
    }
    return nullptr;
  }

  Failure Close() override {
    ABSL_CHECK(is_idle_) << "a link is closed while it is busy";
    return Finish(end_.card->counts.closed);
  }
  Failure Abort() override { return Finish(end_.card->counts.aborted); }

 private:
  std::unique_lock<std::mutex> Enter() const {
    std::unique_lock lock(shared_.mutex);
    ABSL_CHECK(std::this_thread::get_id() == opener_) << "another thread uses a link";
    ABSL_CHECK(!end_.has_ended) << "a link is used after its end";
    return lock;
  }

  Failure Finish(int& count) {
    auto lock = Enter();
    shared_.unstalled.wait(lock, [&] { return !end_.card->is_stalled; });
    end_.has_ended = true;
    ++count;
    return nullptr;
  }

  SharedState& shared_;
  Communicator& communicator_;
  const int rank_;
  End& end_;
  const std::thread::id opener_ = std::this_thread::get_id();
  bool is_idle_ = false;
};

class LinkedBackend final : public HostBackend, private Links {
 public:
  LinkedBackend(std::shared_ptr<SharedState> shared, Card& card)
      : shared_(std::move(shared)), card_(card) {}

  Links* links() override { return this; }

 private:
  Failure NewId(LinkId& id) override {
    const std::lock_guard lock(shared_->mutex);
    if (const Failure failure = FailureOf(card_)) return failure;
    shared_->communicators.emplace_back();
    const size_t number = shared_->communicators.size();
    // At the far end, so that an id that is cut short is noticed.
    std::memcpy(std::end(id.bytes) - sizeof number, &number, sizeof number);
    return nullptr;
  }

  Failure Open(const LinkId& id, int size, int rank, Link*& link) override {
    const std::lock_guard lock(shared_->mutex);
    if (const Failure failure = FailureOf(card_)) return failure;
    size_t number = 0;
    std::memcpy(&number, std::end(id.bytes) - sizeof number, sizeof number);
    Communicator& communicator = shared_->communicators.at(number - 1);
    if (communicator.ends.empty()) communicator.ends.resize(size);
    ABSL_CHECK(std::ssize(communicator.ends) == size) << "the ranks disagree on a link's size";
    ABSL_CHECK(communicator.ends.at(rank).card == nullptr) << "two ranks take one place in a link";
    communicator.ends[rank].card = &card_;
    ++card_.counts.opened;
    link = new FakeLink(*shared_, communicator, rank);
    return nullptr;
  }

  const std::shared_ptr<SharedState> shared_;
  Card& card_;
};

}  // namespace

FakeLinks::FakeLinks() : shared_(std::make_shared<SharedState>()) {}

Device FakeLinks::NewDevice() { return Device(NewBackend()); }

std::unique_ptr<Backend> FakeLinks::NewBackend() {
  const std::lock_guard lock(shared_->mutex);
  return std::make_unique<LinkedBackend>(shared_, shared_->cards.emplace_back());
}

void FakeLinks::SetStalled(int device, bool is_stalled) {
  const std::lock_guard lock(shared_->mutex);
  shared_->cards.at(device).is_stalled = is_stalled;
  shared_->unstalled.notify_all();
}

void FakeLinks::Fail(int device, std::string failure) {
  const std::lock_guard lock(shared_->mutex);
  shared_->cards.at(device).failure = std::move(failure);
}

FakeLinks::Counts FakeLinks::counts(int device) const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->cards.at(device).counts;
}

}  // namespace parashard
