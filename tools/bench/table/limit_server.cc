#include "tools/bench/table/limit_server.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <thread>
#include <utility>

#include "tools/bench/table/bare_table.h"
#include "tools/bench/table/workload.h"
#include "zmq.hpp"

namespace parashard {
namespace {

constexpr size_t kMaxKeys = Workload::kKeysPerStep;
constexpr size_t kRowBytes = kBenchDim * sizeof(float);
// The fastest sizes of a piece, in keys.
constexpr size_t kSharedPiece = 1024;
constexpr size_t kTcpPiece = 4096;
constexpr int kSharedDescriptor = 3;

struct Piece {
  uint32_t first;
  uint32_t count;
  bool is_push;
};

// Calls `visit` with the first key and the size of each piece.
template <typename Visit>
void ForPieces(size_t keys, size_t piece, Visit visit) {
  for (size_t first = 0; first < keys; first += piece) {
    visit(static_cast<uint32_t>(first), static_cast<uint32_t>(std::min(piece, keys - first)));
  }
}

struct Mailbox {
  static Mailbox& Map(int descriptor) {
    return *static_cast<Mailbox*>(
        mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
  }

  // Both count pieces.
  alignas(64) std::atomic<uint64_t> posted;
  alignas(64) std::atomic<uint64_t> served;
  alignas(64) std::array<Piece, kMaxKeys / kSharedPiece> ring;
  alignas(64) std::array<Key, kMaxKeys> keys;
  alignas(64) std::array<float, kMaxKeys * kBenchDim> rows;
};

// Spins, and between rounds sleeps, so that an idle server leaves the cores to its rival.
void AwaitCount(const std::atomic<uint64_t>& counter, uint64_t count) {
  constexpr std::chrono::microseconds kSpin(1000);
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (counter < count) {
    if (std::chrono::steady_clock::now() > end) std::this_thread::sleep_for(kSpin / 2);
  }
}

[[noreturn]] void ServeMailbox(Mailbox& mailbox) {
  BareTable table;
  std::vector<uint32_t> found(kMaxKeys);
  for (uint64_t next = 0;; mailbox.served = ++next) {
    AwaitCount(mailbox.posted, next + 1);
    const auto [first, count, is_push] = mailbox.ring[next % mailbox.ring.size()];
    float* rows = &mailbox.rows[first * kBenchDim];
    is_push ? table.Push({&found[first], count}, rows)
            : table.Pull({&mailbox.keys[first], count}, &found[first], rows);
  }
}

class SharedMemorySystem final : public TableSystem {
 public:
  SharedMemorySystem(ServerProcess server, Mailbox& mailbox)
      : server_(std::move(server)), mailbox_(mailbox) {}
  ~SharedMemorySystem() override { munmap(&mailbox_, sizeof(Mailbox)); }

  void Select(std::span<const Key> keys) override { keys_ = keys; }

  absl::Status Pull(std::span<float> weights) override {
    uint64_t awaited = posted_;
    ForPieces(keys_.size(), kSharedPiece, [&](uint32_t first, uint32_t count) {
      std::ranges::copy(keys_.subspan(first, count), &mailbox_.keys[first]);
      Post({first, count, /*is_push=*/false});
    });
    ForPieces(keys_.size(), kSharedPiece, [&](uint32_t first, uint32_t count) {
      AwaitCount(mailbox_.served, ++awaited);
      std::copy_n(&mailbox_.rows[first * kBenchDim], count * kBenchDim,
                  &weights[first * kBenchDim]);
    });
    return absl::OkStatus();
  }

  absl::Status Push(std::span<const float> gradients) override {
    ForPieces(keys_.size(), kSharedPiece, [&](uint32_t first, uint32_t count) {
      std::copy_n(&gradients[first * kBenchDim], count * kBenchDim,
                  &mailbox_.rows[first * kBenchDim]);
      Post({first, count, /*is_push=*/true});
    });
    AwaitCount(mailbox_.served, posted_);
    return absl::OkStatus();
  }

  const ServerProcess& server() const override { return server_; }

 private:
  void Post(const Piece& piece) {
    mailbox_.ring[posted_ % mailbox_.ring.size()] = piece;
    mailbox_.posted = ++posted_;
  }

  const ServerProcess server_;
  Mailbox& mailbox_;
  uint64_t posted_ = 0;
  std::span<const Key> keys_;
};

// Not copied: the sender leaves the bytes alone until the next call.
zmq::message_t Lend(const void* bytes, size_t size) {
  return {const_cast<void*>(bytes), size, nullptr};
}

[[noreturn]] void ServeSocket(zmq::socket_t& socket) {
  BareTable table;
  std::vector<uint32_t> found(kMaxKeys);
  std::vector<float> rows(kMaxKeys * kBenchDim);
  size_t pulled = 0;
  while (true) {
    Piece piece{};
    zmq::message_t body;
    if (!socket.recv(zmq::mutable_buffer(&piece, sizeof(piece))) || !socket.recv(body)) continue;
    const auto [first, count, is_push] = piece;
    if (is_push) {
      table.Push({&found[first], count}, body.data<float>());
      if (first + count == pulled) socket.send(zmq::message_t(), zmq::send_flags::none);
    } else {
      pulled = first + count;
      table.Pull({body.data<Key>(), count}, &found[first], &rows[first * kBenchDim]);
      socket.send(Lend(&rows[first * kBenchDim], count * kRowBytes), zmq::send_flags::none);
    }
  }
}

class ZmqSystem final : public TableSystem {
 public:
  explicit ZmqSystem(ServerProcess server) : server_(std::move(server)) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvtimeo, 120'000);
    socket_.connect("tcp://" + server_.endpoint.ToString());
  }

  void Select(std::span<const Key> keys) override { keys_ = keys; }

  absl::Status Pull(std::span<float> weights) override {
    ForPieces(keys_.size(), kTcpPiece, [&](uint32_t first, uint32_t count) {
      Send({first, count, /*is_push=*/false}, Lend(&keys_[first], count * sizeof(Key)));
    });
    absl::Status status;
    ForPieces(keys_.size(), kTcpPiece, [&](uint32_t first, uint32_t count) {
      if (status.ok()) status = Receive({&weights[first * kBenchDim], count * kRowBytes});
    });
    return status;
  }

  absl::Status Push(std::span<const float> gradients) override {
    ForPieces(keys_.size(), kTcpPiece, [&](uint32_t first, uint32_t count) {
      Send({first, count, /*is_push=*/true},
           Lend(&gradients[first * kBenchDim], count * kRowBytes));
    });
    return Receive({});
  }

  const ServerProcess& server() const override { return server_; }

 private:
  void Send(const Piece& piece, zmq::message_t body) {
    socket_.send(zmq::const_buffer(&piece, sizeof(piece)), zmq::send_flags::sndmore);
    socket_.send(body, zmq::send_flags::none);
  }

  absl::Status Receive(zmq::mutable_buffer reply) {
    return socket_.recv(reply) ? absl::OkStatus()
                               : absl::UnavailableError("the limit server does not answer");
  }

  const ServerProcess server_;
  std::span<const Key> keys_;
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
};

}  // namespace

void RunLimitServer(const std::string& transport) {
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.bind("tcp://127.0.0.1:0");
  const std::string address = socket.get(zmq::sockopt::last_endpoint);
  std::cout << "listening on " << address.substr(address.rfind('/') + 1) << '\n' << std::flush;
  if (transport == "shm") ServeMailbox(Mailbox::Map(kSharedDescriptor));
  ServeSocket(socket);
}

absl::StatusOr<std::unique_ptr<TableSystem>> StartLimitSystem(Route route) {
  Command serve{{std::filesystem::read_symlink("/proc/self/exe"), kLimitServerFlag}};
  if (route != Route::kOneHost) {
    serve.arguments.emplace_back("zmq");
    PS_ASSIGN_OR_RETURN(ServerProcess server, ServerProcess::Start(serve));
    return std::make_unique<ZmqSystem>(std::move(server));
  }
  const Descriptor file(static_cast<int>(syscall(SYS_memfd_create, "limit", 0)));
  if (ftruncate(file.get(), sizeof(Mailbox)) != 0)
    return SystemError("cannot create shared memory");
  serve.arguments.emplace_back("shm");
  serve.descriptors[kSharedDescriptor] = file.get();
  PS_ASSIGN_OR_RETURN(ServerProcess server, ServerProcess::Start(serve));
  return std::make_unique<SharedMemorySystem>(std::move(server), Mailbox::Map(file.get()));
}

}  // namespace parashard
