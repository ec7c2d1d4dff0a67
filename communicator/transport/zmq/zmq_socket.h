#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "communicator/transport/network.h"
#include "communicator/transport/reactor.h"
#include "communicator/transport/zmq/connections.h"
#include "communicator/transport/zmq/memory_reader.h"
#include "communicator/transport/zmq/name_lookup.h"
#include "zmq.hpp"

namespace parashard {

// An event, as the first frame of a monitor's message has it.
struct MonitorEvent {
  static MonitorEvent Read(const char* frame);

  uint16_t kind = 0;
  int32_t descriptor = 0;  // Of those kinds that concern one.
};

// Lets any thread send on a ZeroMQ socket, while the reactor's thread receives.
class ZmqSocket final : public Socket {
 public:
  // `monitor`, if open, reports the handshakes of `socket` or, if it is bound, the coming and going
  // of its `connections`. `ipc_path`, if not empty, is removed at the end.
  ZmqSocket(Reactor& reactor, MemoryReader& memory, zmq::socket_t socket, zmq::socket_t monitor,
            std::string ipc_path, std::unique_ptr<Connections> connections = nullptr);
  ~ZmqSocket() override;

  // Connects to the address that `name` has, and resolves it again whenever connecting fails.
  // ZeroMQ would resolve it on the thread that carries all other connections. Call before Start.
  void ConnectByName(std::shared_ptr<NameLookup> name, uint16_t port);

  void Start(SocketEvents events) override;
  void Stop() override;
  void Send(Frames frames) override { SendHolding(std::move(frames), nullptr); }
  void SendHolding(Frames frames, const std::shared_ptr<void>& held) override;
  void Wake() override;
  size_t connections() const override { return connections_->admitted(); }
  bool is_over_limit() const override { return connections_->is_over_limit(); }
  int sender_connection() const override { return sender_.connection; }
  void Disconnect(int connection) override { connections_->End(connection); }
  int sender_process() const override { return sender_.local_pid; }
  bool is_sender_local() const override { return sender_.local_pid > 0; }
  bool ReadSender(uint64_t address, const Buffer& into) override {
    return is_sender_local() && memory_.Read(sender_.local_pid, address, into);
  }

 private:
  struct Sender {
    pid_t local_pid = 0;
    int connection = -1;
  };

  // Empty if no message waits.
  static Frames Receive(zmq::socket_t& socket, Sender* sender = nullptr);

  void OnReady();
  void OnMonitorReady();
  void OnClientEvent(uint16_t event);
  void OnHandshakeFailure(uint16_t event);
  void RefreshAddress();

  Reactor& reactor_;
  MemoryReader& memory_;
  std::atomic<Reactor::Id> watcher_{0};
  std::atomic<Reactor::Id> monitor_watcher_{0};
  std::atomic<bool> is_wake_requested_{false};
  SocketEvents events_;
  const std::string ipc_path_;

  std::mutex socket_mutex_;
  zmq::socket_t socket_;

  // Used by the reactor's thread alone.
  zmq::socket_t monitor_;
  const std::unique_ptr<Connections> connections_;
  Sender sender_;
  bool has_connected_ = false;
  bool may_have_lost_messages_ = false;
  int unexplained_failures_ = 0;  // In a row.
  std::shared_ptr<NameLookup> name_;
  Endpoint target_;  // Where it connects for that name. The host is empty if nowhere.
  bool is_failing_ = false;
};

}  // namespace parashard
