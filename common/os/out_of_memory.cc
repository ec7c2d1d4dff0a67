#include "common/os/out_of_memory.h"

#include <atomic>
#include <cstdio>
#include <exception>
#include <fstream>
#include <new>
#include <string>

namespace parashard {
namespace {

std::atomic<const char*> process_advice{
    "Raise this process's memory limit (its container's, or ulimit -v), or lower data.window."};

}  // namespace

void SetMemoryAdvice(const char* advice) { process_advice = advice; }

const char* MemoryAdvice() { return process_advice; }

bool ReportIfOutOfMemory() {
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "parashard: out of memory. %s\n", MemoryAdvice());
    return true;
  } catch (...) {
    return false;
  }
  return false;
}

uint64_t CountOutOfMemoryKills() {
  std::ifstream vmstat("/proc/vmstat");
  std::string name;
  for (uint64_t count = 0; vmstat >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

}  // namespace parashard
