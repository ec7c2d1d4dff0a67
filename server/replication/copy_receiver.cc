#include "server/replication/copy_receiver.h"

#include <utility>

#include "absl/strings/strip.h"
#include "communicator/client/operations.h"

namespace parashard {
namespace {

bool StaysInFolder(std::string_view file) {
  const std::string_view name = absl::StripPrefix(file, "spill/");
  return !name.empty() && !name.starts_with('.') && name.find('/') == std::string_view::npos;
}

}  // namespace

void CopyReceiver::Stop() {
  executor_->Stop();
  copies_.clear();
  partitions_.clear();
}

std::unique_ptr<Partition> CopyReceiver::Take(uint32_t id, uint64_t learner_since) {
  const std::lock_guard lock(mutex_);
  auto entry = partitions_.extract({id, learner_since});
  return entry.empty() ? nullptr : std::move(entry.mapped());
}

void CopyReceiver::Discard(uint32_t id, std::unique_ptr<Partition> partition) {
  const std::lock_guard lock(mutex_);
  partitions_[{id, 0}] = std::move(partition);
  executor_->Post([this, id] { Remove(id, Take(id, 0)); });
}

void CopyReceiver::Remove(uint32_t id, std::unique_ptr<Partition> partition) {
  PartitionStore& store = context_.partitions.store();
  if (partition != nullptr) failure_.Check(store.Close(std::move(partition)));
  failure_.Check(store.Remove(id));
}

void CopyReceiver::Expect(uint32_t id, uint64_t learner_since) {
  executor_->Post([this, id, learner_since] {
    const Copy old = std::exchange(copies_[id], {learner_since});
    if (old.incoming) context_.partitions.store().AbandonCopy(*old.incoming);
    if (old.learner_since == 0) return;
    if (auto unused = Take(id, old.learner_since)) Remove(id, std::move(unused));
  });
}

void CopyReceiver::CreateEmpty(uint32_t id, uint64_t reset_in, std::string failure) {
  executor_->Post([this, id, reset_in, failure = std::move(failure)] {
    auto created = context_.partitions.store().Create({&id, 1}, [&](uint32_t, StateMachine& state) {
      state.tables().last_load.failure = failure;
      return absl::OkStatus();
    });
    if (!failure_.Check(created.status())) return;
    const std::lock_guard lock(mutex_);
    partitions_[{id, reset_in}] = std::move(created->at(id));
  });
}

void CopyReceiver::Receive(const proto::CopyPieceT& piece, Request request) {
  executor_->Post([this, piece, request = std::move(request)] {
    const auto found = copies_.find(piece.partition);
    if (found == copies_.end() || piece.learner_since == 0 ||
        found->second.learner_since != piece.learner_since) {
      return request.responder.Reply(Misrouted());
    }
    Copy& copy = found->second;
    if (piece.number == copy.pieces && copy.status.ok()) {
      ++copy.pieces;
      copy.status = Write(copy, piece, request.message.arrays);
    }
    request.responder.Reply(copy.status.ok() ? absl::StatusOr<Message>(Message{}) : copy.status);
  });
}

absl::Status CopyReceiver::Write(Copy& copy, const proto::CopyPieceT& piece, const Frames& bytes) {
  PartitionStore& store = context_.partitions.store();
  FileSystem& files = context_.runtime.files;
  const bool must_last = context_.options.storage.has_log();
  if (piece.number == 0) {
    PS_ASSIGN_OR_RETURN(copy.incoming, store.BeginCopy(piece.partition));
    PS_RETURN_IF_ERROR(files.CreateFolder(copy.incoming->path + "/spill").status());
  }
  if (!copy.incoming) return Invalid("a copy goes on after its last piece");
  if (copy.file != nullptr && piece.file != copy.file_name) {
    if (must_last) PS_RETURN_IF_ERROR(copy.file->Sync());
    copy.file = nullptr;
  }
  if (!piece.file.empty()) {
    if (!StaysInFolder(piece.file)) return Invalid("a copy names a file outside its folder");
    if (copy.file == nullptr) {
      copy.file_name = piece.file;
      PS_ASSIGN_OR_RETURN(copy.file,
                          files.Create(absl::StrCat(copy.incoming->path, "/", piece.file)));
    }
    for (const Buffer& frame : bytes) PS_RETURN_IF_ERROR(copy.file->Append(frame.view()));
    return absl::OkStatus();
  }
  if (must_last) PS_RETURN_IF_ERROR(files.Sync(copy.incoming->path + "/spill"));
  PS_ASSIGN_OR_RETURN(auto snapshot, Unpack<proto::SnapshotT>(Buffer::Join(bytes), "a snapshot"));
  PS_ASSIGN_OR_RETURN(auto partition,
                      store.FinishCopy(piece.partition, *std::exchange(copy.incoming, std::nullopt),
                                       std::move(snapshot)));
  const std::lock_guard lock(mutex_);
  partitions_[{piece.partition, copy.learner_since}] = std::move(partition);
  return absl::OkStatus();
}

}  // namespace parashard
