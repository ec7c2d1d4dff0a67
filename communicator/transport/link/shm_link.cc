#include "communicator/transport/link/shm_link.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace parashard {
namespace {

// A message's block holds the number of its frames, a place for each, and the frames that were
// copied. Each run of frames in one other block has a reference to that block.
struct FramePlace {
  uint32_t block;
  uint32_t offset;  // In the arena.
  uint32_t size;
};

// The envelope and the header are verified and then read, so the receiver copies them first.
constexpr size_t kPrivateFrames = 2;

size_t Aligned(size_t size) { return (size + 7) / 8 * 8; }

// Both ends of a pipe in one descriptor, so that a write can never raise SIGPIPE.
constexpr int kRinging = O_RDWR | O_NONBLOCK;
constexpr int kListening = O_RDONLY | O_NONBLOCK;

absl::StatusOr<Descriptor> Reopen(std::string_view process, int descriptor, int flags,
                                  mode_t type) {
  const std::string path = absl::StrCat("/proc/", process, "/fd/", descriptor);
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("cannot open " + path);
  if ((info.st_mode & S_IFMT) != type) return Invalid(path, " is not of a link");
  Descriptor opened(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY));
  if (!opened.is_open()) return SystemError("cannot open " + path);
  return opened;
}

}  // namespace

ShmLink::ShmLink(std::shared_ptr<SharedMemory> memory, bool is_server, Descriptor own_bell,
                 Descriptor peer_bell)
    : memory_(std::move(memory)),
      out_(is_server ? memory_->layout().replies : memory_->layout().requests),
      in_(is_server ? memory_->layout().requests : memory_->layout().replies),
      own_bell_(std::move(own_bell)),
      peer_bell_(std::move(peer_bell)),
      closes_peer_bell_(peer_bell_.get()),
      allocator_(out_) {}

absl::StatusOr<std::unique_ptr<ShmLink>> ShmLink::Create(proto::LinkOfferT& offer) {
  Descriptor file;
  PS_ASSIGN_OR_RETURN(auto memory, SharedMemory::Create(file));
  PS_ASSIGN_OR_RETURN(const Pipe requests, Pipe::Create());
  PS_ASSIGN_OR_RETURN(Pipe replies, Pipe::Create());
  PS_ASSIGN_OR_RETURN(Descriptor peer_bell,
                      Reopen("self", requests.write_end.get(), kRinging, S_IFIFO));
  PS_ASSIGN_OR_RETURN(Descriptor own_bell,
                      Reopen("self", replies.read_end.get(), kListening, S_IFIFO));
  offer = {.memory = file.get(),
           .request_bell = peer_bell.get(),
           .reply_bell = own_bell.get(),
           .nonce = memory->layout().nonce};
  std::unique_ptr<ShmLink> link(new ShmLink(std::move(memory), /*is_server=*/false,
                                            std::move(own_bell), std::move(peer_bell)));
  link->offered_.push_back(std::move(file));
  // A pipe with no writer would read as a server that has gone.
  link->offered_.push_back(std::move(replies.write_end));
  return link;
}

absl::StatusOr<std::unique_ptr<ShmLink>> ShmLink::Accept(int client_process,
                                                         const proto::LinkOfferT& offer) {
  const std::string client = absl::StrCat(client_process);
  PS_ASSIGN_OR_RETURN(Descriptor own_bell, Reopen(client, offer.request_bell, kListening, S_IFIFO));
  PS_ASSIGN_OR_RETURN(Descriptor peer_bell, Reopen(client, offer.reply_bell, kRinging, S_IFIFO));
  // The client closes its pipes after its memory file. So if that is still there, they were the
  // link's.
  PS_ASSIGN_OR_RETURN(const Descriptor file, Reopen(client, offer.memory, O_RDWR, S_IFREG));
  PS_ASSIGN_OR_RETURN(auto memory, SharedMemory::Map(file));
  if (memory->layout().nonce != offer.nonce) return Invalid("it is the memory of another link");
  return std::unique_ptr<ShmLink>(new ShmLink(std::move(memory), /*is_server=*/true,
                                              std::move(own_bell), std::move(peer_bell)));
}

Buffer ShmLink::Allocate(size_t bytes) {
  // Less is copied sooner than it is allocated.
  if (bytes < SharedQueue::kPageBytes) return Buffer::Allocate(bytes);
  std::unique_lock lock(send_mutex_);
  const std::optional<uint32_t> page = allocator_.Allocate(bytes);
  lock.unlock();
  if (!page) return Buffer::Allocate(bytes);
  return {AdoptBlock(memory_, out_, *page), &out_.arena[*page * SharedQueue::kPageBytes], bytes};
}

bool ShmLink::Enqueue(std::span<const Buffer> frames, const std::shared_ptr<void>& /*held*/) {
  const size_t table_bytes = Aligned(sizeof(uint32_t) + frames.size() * sizeof(FramePlace));
  const std::lock_guard lock(send_mutex_);
  size_t bytes = table_bytes;
  for (const Buffer& frame : frames) bytes += allocator_.BlockOf(frame) ? 0 : Aligned(frame.size());
  const std::optional<uint32_t> page = allocator_.Allocate(bytes);
  if (!page) return false;

  char* const arena = out_.arena.data();
  const uint32_t start = *page * SharedQueue::kPageBytes;
  const uint32_t count = frames.size();
  std::memcpy(arena + start, &count, sizeof(count));
  uint32_t end = start + table_bytes;
  uint32_t referenced = *page;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Buffer& frame = frames[i];
    FramePlace place{*page, end, static_cast<uint32_t>(frame.size())};
    if (const std::optional<uint32_t> block = allocator_.BlockOf(frame)) {
      place.block = *block;
      place.offset = frame.data() - arena;
      if (std::exchange(referenced, *block) != *block) ++out_.references[*block];
    } else {
      frame.CopyTo({nullptr, arena + end, frame.size()});
      end += Aligned(frame.size());
    }
    std::memcpy(arena + start + sizeof(count) + i * sizeof(place), &place, sizeof(place));
  }
  out_.ring[written_ % SharedQueue::kPages].store(*page, std::memory_order_relaxed);
  out_.written = ++written_;
  return true;
}

void ShmLink::Flush() {
  // A full pipe has signals enough.
  if (out_.wants_signal != 0 && out_.wants_signal.exchange(0) != 0)
    std::ignore = write(peer_bell_.get(), "", 1);
}

std::optional<Frames> ShmLink::ReadMessage(uint32_t page) const {
  if (page >= SharedQueue::kPages) return std::nullopt;
  const Buffer own(AdoptBlock(memory_, in_, page), in_.arena.data(), in_.arena.size());
  const size_t start = size_t{page} * SharedQueue::kPageBytes;
  const uint32_t count = *reinterpret_cast<const volatile uint32_t*>(own.data() + start);
  if (start + sizeof(count) + count * sizeof(FramePlace) > own.size()) return std::nullopt;
  const Buffer places =
      Buffer::CopyOf(own.view().substr(start + sizeof(count), count * sizeof(FramePlace)));
  Frames frames;
  frames.reserve(count);
  Buffer other;
  uint32_t referenced = page;
  for (const auto& [block, offset, size] : places.As<FramePlace>()) {
    if (block >= SharedQueue::kPages || size_t{offset} + size > own.size()) return std::nullopt;
    if (block != page && std::exchange(referenced, block) != block) {
      other = {AdoptBlock(memory_, in_, block), own.data(), own.size()};
    }
    const Buffer frame = (block == page ? own : other).Slice(offset, size);
    const bool is_copied = frames.size() < kPrivateFrames || offset % 8 != 0;
    frames.push_back(size == 0 ? Buffer() : is_copied ? Buffer::CopyOf(frame.view()) : frame);
  }
  return frames;
}

bool ShmLink::Receive(bool is_signaled, Deliver deliver) {
  std::array<char, 64> signals;
  const bool has_peer = !is_signaled || read(own_bell_.get(), signals.data(), signals.size()) != 0;
  const uint32_t written = in_.written;
  if (written - read_ > SharedQueue::kPages) return false;
  while (read_ != written) {
    offered_.clear();
    std::optional<Frames> frames =
        ReadMessage(in_.ring[read_++ % SharedQueue::kPages].load(std::memory_order_relaxed));
    if (!frames) return false;
    deliver(*std::move(frames));
  }
  return has_peer;
}

bool ShmLink::RequestSignal(bool is_wanted) {
  in_.wants_signal = is_wanted ? 1 : 0;
  return in_.written != read_;
}

}  // namespace parashard
