#include "common/os/memory_limit.h"

#include <sys/sysinfo.h>

#include <filesystem>
#include <fstream>
#include <limits>

#include "gtest/gtest.h"

namespace parashard {
namespace {

class CgroupLimitTest : public testing::Test {
 protected:
  ~CgroupLimitTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = root_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::app) << text << "\n";
  }

  // Shows the cgroup `group` in the folder `name`.
  void Mount(const std::string& group, const std::string& name, const std::string& type) const {
    Write("proc/mountinfo",
          "1 0 0:1 " + group + " " + root_ + "/" + name + " rw shared:4 - " + type);
  }

  uint64_t Limit() const { return CgroupMemoryLimit(root_ + "/proc"); }

 private:
  const std::string root_ = testing::TempDir() + "/cgroups";
};

TEST_F(CgroupLimitTest, TakesTheLeastOfAllAncestors) {
  Write("proc/cgroup", "0::/job/step/task");
  Mount("/", "v2", "cgroup2 cgroup2 rw");
  Write("v2/job/memory.max", "3000");
  Write("v2/job/step/memory.max", "5000");
  Write("v2/job/step/task/memory.max", "max");
  Write("v2/other/memory.max", "1000");
  EXPECT_EQ(Limit(), 3000);
  Write("v2/job/step/task/memory.high", "2000");
  EXPECT_EQ(Limit(), 2000);
}

TEST_F(CgroupLimitTest, ReadsTheMemoryControllerOfVersion1) {
  Write("proc/cgroup", "5:cpu:/small\n4:memory:/job/task\n0::/");
  Mount("/", "cpu", "cgroup cgroup rw,cpu");
  Mount("/", "memory", "cgroup cgroup rw,memory");
  Write("memory/memory.limit_in_bytes", "9223372036854771712");
  Write("memory/job/memory.limit_in_bytes", "4000");
  Write("memory/job/task/memory.limit_in_bytes", "9223372036854771712");
  Write("memory/small/memory.limit_in_bytes", "1000");
  EXPECT_EQ(Limit(), 4000);
}

TEST_F(CgroupLimitTest, FindsAContainersOwnGroupAtTheMountPoint) {
  Write("proc/cgroup", "4:memory:/docker/abc");
  Mount("/docker/abc", "memory", "cgroup cgroup rw,memory");
  Mount("/docker/other", "other", "cgroup cgroup rw,memory");
  Write("memory/memory.limit_in_bytes", "6000");
  Write("other/memory.limit_in_bytes", "1000");
  EXPECT_EQ(Limit(), 6000);
}

TEST_F(CgroupLimitTest, HasNoLimitWithoutCgroups) {
  EXPECT_EQ(Limit(), std::numeric_limits<uint64_t>::max());
}

TEST(MemoryLimitTest, IsTheMachinesOrTheCgroups) {
  struct sysinfo machine{};
  ASSERT_EQ(sysinfo(&machine), 0);
  EXPECT_EQ(MemoryLimit(), std::min<uint64_t>(machine.totalram * machine.mem_unit,
                                              CgroupMemoryLimit("/proc/self")));
}

}  // namespace
}  // namespace parashard
