#include "communicator/rpc/ip_config.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/io/encoding.h"
#include "common/io/file_system.h"
#include "common/text.h"

namespace parashard {
namespace {

class EmptySource final : public Source {
 public:
  absl::StatusOr<size_t> Read(std::span<char>) override { return 0; }
};

absl::StatusOr<std::string> ToUtf8(std::string_view bytes) {
  constexpr size_t kBlockBytes = 4096;
  PS_ASSIGN_OR_RETURN(const auto source,
                      DecodeText(Prepend(std::string(bytes), std::make_unique<EmptySource>())));
  std::string text;
  for (bool has_ended = false; !has_ended;) {
    PS_ASSIGN_OR_RETURN(has_ended, source->AppendTo(text, kBlockBytes));
  }
  return text;
}

absl::StatusOr<Endpoint> ParseMachine(std::string_view line) {
  const std::vector<std::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const std::string_view host = words[0];
  uint32_t port = IpConfig::kDefaultPort;
  const bool is_port_valid =
      words.size() == 1 || (words.size() == 2 && !Endpoint::HasPort(host) &&
                            absl::SimpleAtoi(words[1], &port) && std::in_range<uint16_t>(port));
  absl::StatusOr<Endpoint> machine = Endpoint::Parse(host, port);
  // A number alone is a port that has slipped onto a line of its own.
  const bool is_number = std::ranges::all_of(host, absl::ascii_isdigit);
  if (machine.ok() && machine->port != 0 && !is_number && is_port_valid) return machine;
  return Invalid(
      Quoted(line), " is not HOST, or HOST and a port from 1 to 65535",
      words.size() == 3 ? ". The number of servers is not in the file: pass num_servers." : "");
}

absl::Status CheckId(std::string_view noun, int64_t id, size_t count) {
  if (id >= 0 && id < static_cast<int64_t>(count)) return absl::OkStatus();
  return Invalid("there is no ", noun, " ", id, ": the ids go from 0 to ", count - 1);
}

}  // namespace

absl::StatusOr<IpConfig> IpConfig::Read(const std::string& path, uint32_t servers_per_machine) {
  PS_ASSIGN_OR_RETURN(const std::string text, PosixFileSystem().ReadFile(path));
  return Parse(text, path, servers_per_machine);
}

absl::StatusOr<IpConfig> IpConfig::Parse(std::string_view text, std::string_view path,
                                         uint32_t servers_per_machine) {
  if (servers_per_machine < 1) return Invalid("a machine must have 1 server or more, not 0");
  IpConfig config{.servers_per_machine = servers_per_machine};
  PS_ASSIGN_OR_RETURN(const std::string utf8, At(path, ToUtf8(text)));
  const char line_end = utf8.find('\n') == utf8.npos ? '\r' : '\n';
  std::map<std::string, size_t> lines_by_address;
  size_t number = 0;
  for (std::string_view line : absl::StrSplit(utf8, line_end)) {
    const std::string place = absl::StrCat(path, ":", ++number);
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    PS_ASSIGN_OR_RETURN(Endpoint server, At(place, ParseMachine(line)));
    if (server.port + uint64_t{servers_per_machine} > 65536) {
      return Invalid(place, ": ", servers_per_machine, " servers from port ", server.port,
                     " would go beyond port 65535");
    }
    for (uint32_t k = 0; k < servers_per_machine; ++k, ++server.port) {
      const auto [taken, is_new] = lines_by_address.emplace(server.ToString(), number);
      if (!is_new) {
        return Invalid(place, ": ", taken->first, " belongs to a server of line ", taken->second,
                       " too. Each machine takes ", Counted(servers_per_machine, "port"), ".");
      }
      config.servers.push_back(server);
    }
  }
  if (config.servers.empty()) return Invalid(path, " names no machine");
  return config;
}

absl::Status IpConfig::CheckServer(int64_t server_id) const {
  return CheckId("server", server_id, servers.size());
}

absl::Status IpConfig::CheckMachine(int64_t machine_id) const {
  return CheckId("machine", machine_id, machine_count());
}

}  // namespace parashard
