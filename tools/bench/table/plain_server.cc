#include "tools/bench/table/plain_server.h"

#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "table/row_initializer.h"
#include "zmq.hpp"

namespace parashard {
namespace {

// As the product has it.
constexpr int kIpcBufferBytes = 4 << 20;

using Vector = std::array<float, kBenchDim>;

// Frames may lie at any alignment.
template <typename T>
T Element(const zmq::message_t& frame, size_t index) {
  T value;
  std::memcpy(&value, frame.data<char>() + index * sizeof(T), sizeof(T));
  return value;
}

class PlainTable {
 public:
  zmq::message_t Pull(const zmq::message_t& keys) const {
    const size_t count = keys.size() / sizeof(Key);
    zmq::message_t reply(count * sizeof(Vector));
    for (size_t i = 0; i < count; ++i) {
      const Key key = Element<Key>(keys, i);
      if (const auto found = rows_.find(key); found != rows_.end()) {
        reply.data<Vector>()[i] = found->second.weights;
      } else {
        initializer_.FillWeights(key, reply.data<Vector>()[i].data());
      }
    }
    return reply;
  }

  void Push(const zmq::message_t& keys, const zmq::message_t& gradients) {
    const auto lr = static_cast<float>(spec_.optimizer.lr);
    const auto eps = static_cast<float>(spec_.optimizer.eps);
    for (size_t i = 0; i < keys.size() / sizeof(Key); ++i) {
      const auto [entry, is_new] = rows_.try_emplace(Element<Key>(keys, i));
      Row& row = entry->second;
      if (is_new) initializer_.FillWeights(entry->first, row.weights.data());
      const auto gradient = Element<Vector>(gradients, i);
      float squares = 0;
      for (const float g : gradient) squares += g * g;
      row.squares += squares / kBenchDim;
      const float rate = lr / (std::sqrt(row.squares) + eps);
      for (size_t k = 0; k < kBenchDim; ++k) row.weights[k] -= rate * gradient[k];
    }
  }

 private:
  struct Row {
    Vector weights;
    float squares = 0;
  };

  const TableSpec spec_ = BenchSpec();
  const RowInitializer initializer_{spec_};
  absl::flat_hash_map<Key, Row> rows_;
};

class PlainSystem final : public TableSystem {
 public:
  PlainSystem(ServerProcess server, const std::string& address) : server_(std::move(server)) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvtimeo, 120'000);
    if (address.starts_with("ipc:")) socket_.set(zmq::sockopt::sndbuf, kIpcBufferBytes);
    socket_.connect(address);
  }

  void Select(std::span<const Key> keys) override { keys_ = keys; }

  absl::Status Pull(std::span<float> weights) override {
    socket_.send(ZeroCopy(keys_), zmq::send_flags::none);
    return Receive(zmq::buffer(weights.data(), weights.size_bytes()));
  }

  absl::Status Push(std::span<const float> gradients) override {
    socket_.send(ZeroCopy(keys_), zmq::send_flags::sndmore);
    socket_.send(ZeroCopy(gradients), zmq::send_flags::none);
    return Receive({});
  }

  const ServerProcess& server() const override { return server_; }

 private:
  // Not copied: the caller waits for the reply, and so for the send.
  template <typename T>
  static zmq::message_t ZeroCopy(std::span<const T> values) {
    return {const_cast<T*>(values.data()), values.size_bytes(), nullptr};
  }

  absl::Status Receive(zmq::mutable_buffer reply) {
    return socket_.recv(reply) ? absl::OkStatus()
                               : absl::UnavailableError("the plain server does not answer");
  }

  const ServerProcess server_;
  std::span<const Key> keys_;
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::req};
};

}  // namespace

void RunPlainServer(const std::string& ipc_path) {
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::rep);
  socket.bind("tcp://127.0.0.1:0");
  const std::string address = socket.get(zmq::sockopt::last_endpoint);
  socket.set(zmq::sockopt::sndbuf, kIpcBufferBytes);
  socket.bind("ipc://" + ipc_path);
  std::cout << "listening on " << address.substr(std::strlen("tcp://")) << '\n' << std::flush;
  PlainTable table;
  while (true) {
    zmq::message_t keys;
    zmq::message_t gradients;
    if (!socket.recv(keys)) continue;
    if (!keys.more()) {
      socket.send(table.Pull(keys), zmq::send_flags::none);
    } else if (socket.recv(gradients)) {
      table.Push(keys, gradients);
      socket.send(zmq::message_t(), zmq::send_flags::none);
    }
  }
}

absl::StatusOr<std::unique_ptr<TableSystem>> StartPlainSystem(const std::string& folder,
                                                              Route route) {
  const std::string path = folder + "/plain";
  const Command serve{{std::filesystem::read_symlink("/proc/self/exe"), kPlainServerFlag, path}};
  PS_ASSIGN_OR_RETURN(ServerProcess server, ServerProcess::Start(serve));
  const std::string address =
      route == Route::kOneHost ? "ipc://" + path : "tcp://" + server.endpoint.ToString();
  return std::make_unique<PlainSystem>(std::move(server), address);
}

}  // namespace parashard
