#include "server/replication/copy_sender.h"

#include <algorithm>
#include <utility>

#include "communicator/client/operations.h"

namespace parashard {
namespace {

// Small enough that the log records which share the connection do not wait long behind one.
constexpr uint64_t kPieceBytes = 2 << 20;

}  // namespace

CopySender::CopySender(const ReplicationContext& context, std::shared_ptr<Channel> channel,
                       const Incarnation& learner, uint32_t partition, uint64_t learner_since,
                       std::string folder)
    : context_(context),
      learner_(learner),
      partition_(partition),
      learner_since_(learner_since),
      folder_(std::move(folder)),
      channel_(std::move(channel)) {}

CopySender::~CopySender() {
  context_.copier.Post(
      [&files = context_.runtime.files, folder = folder_] { files.Remove(folder).IgnoreError(); });
}

std::function<void(absl::StatusOr<proto::SnapshotT>)> CopySender::WhenWritten() {
  // A load may destroy the partition, and with it this callback, before it has run.
  const std::shared_ptr<void> on_dropped(nullptr, [self = shared_from_this()](void*) {
    const std::lock_guard lock(self->mutex_);
    if (self->manifest_.size() == 0 && !self->outcome_)
      self->outcome_ = absl::AbortedError("a load has replaced it");
  });
  return [this, on_dropped](absl::StatusOr<proto::SnapshotT> snapshot) {
    const std::lock_guard lock(mutex_);
    if (!snapshot.ok()) {
      outcome_ = snapshot.status();
      return;
    }
    for (const auto& part : snapshot->parts) files_.push_back(part->file);
    for (const auto& file : snapshot->spill) files_.push_back("spill/" + file->name);
    manifest_ = Pack(*snapshot);
    PostNext();
  };
}

void CopySender::PostNext() {
  context_.copier.Post([weak = weak_from_this()] {
    const std::shared_ptr<CopySender> self = weak.lock();
    const absl::Status sent = self != nullptr ? self->SendNext() : absl::OkStatus();
    if (sent.ok()) return;
    const std::lock_guard lock(self->mutex_);
    self->outcome_ = sent;
  });
}

absl::Status CopySender::SendNext() {
  proto::CopyPieceT piece{
      .partition = partition_, .learner_since = learner_since_, .number = pieces_};
  Buffer bytes = manifest_;
  bool ends_file = false;
  if (!files_.empty()) {
    piece.file = files_.front();
    PS_ASSIGN_OR_RETURN(const auto file,
                        context_.runtime.files.Open(absl::StrCat(folder_, "/", piece.file)));
    bytes = Buffer::Allocate(std::min(kPieceBytes, file->size() - offset_));
    PS_RETURN_IF_ERROR(file->Read(offset_, bytes.As<char>()));
    ends_file = offset_ + bytes.size() == file->size();
  }
  Frames frames;
  do {
    frames.push_back(bytes.Clip(frames.size() * kPieceBytes, kPieceBytes));
  } while (frames.size() * kPieceBytes < bytes.size());

  std::unique_lock lock(mutex_);
  const std::shared_ptr<Channel> channel = channel_;
  lock.unlock();
  if (channel == nullptr) return absl::OkStatus();
  const uint64_t call = channel->Call(
      proto::Service::Replication, context_.RequestFor(learner_, piece, std::move(frames)),
      [weak = weak_from_this(), size = bytes.size(), ends_file](const auto& reply) {
        if (const auto self = weak.lock()) self->OnReply(reply.status(), size, ends_file);
      });
  lock.lock();
  call_ = call;
  return absl::OkStatus();
}

void CopySender::OnReply(const absl::Status& status, uint64_t bytes, bool ends_file) {
  const std::lock_guard lock(mutex_);
  if (IsMisrouted(status)) {
    must_repeat_ = true;
  } else if (!status.ok() || files_.empty()) {
    outcome_ = status;
  } else {
    ++pieces_;
    offset_ = ends_file ? 0 : offset_ + bytes;
    if (ends_file) files_.pop_front();
    PostNext();
  }
}

std::optional<absl::Status> CopySender::Poll() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(must_repeat_, false)) PostNext();
  return outcome_;
}

void CopySender::Cancel() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Channel> channel = std::exchange(channel_, nullptr);
  const uint64_t call = call_;
  lock.unlock();
  if (channel != nullptr) channel->Cancel(call, absl::CancelledError());
}

}  // namespace parashard
