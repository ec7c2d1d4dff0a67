#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "communicator/transport/memory_reader.h"
#include "communicator/transport/network.h"
#include "communicator/transport/reactor.h"
#include "zmq.hpp"

namespace parashard {

// Lets any thread send on a ZeroMQ socket, while the reactor's thread receives.
class ZmqSocket final : public Socket {
 public:
  // `monitor`, if open, reports the handshakes of `socket`. `ipc_path`, if not empty, is
  // removed at the end.
  ZmqSocket(Reactor& reactor, MemoryReader& memory, zmq::socket_t socket, zmq::socket_t monitor,
            std::string ipc_path);
  ~ZmqSocket() override;

  void Start(SocketEvents events) override;
  void Stop() override;
  void Send(Frames frames) override;
  bool is_sender_local() const override { return local_sender_ > 0; }
  bool ReadSender(uint64_t address, const Buffer& into) override {
    return is_sender_local() && memory_.Read(local_sender_, address, into);
  }

 private:
  void OnReady();
  void OnReport();
  void OnHandshake(uint16_t event);

  Reactor& reactor_;
  MemoryReader& memory_;
  std::atomic<Reactor::Id> watcher_{0};
  std::atomic<Reactor::Id> monitor_watcher_{0};
  SocketEvents events_;
  const std::string ipc_path_;

  std::mutex socket_mutex_;
  zmq::socket_t socket_;

  // Used by the reactor's thread alone.
  zmq::socket_t monitor_;
  pid_t local_sender_ = 0;
  bool has_connected_ = false;
  int unexplained_failures_ = 0;
};

}  // namespace parashard
