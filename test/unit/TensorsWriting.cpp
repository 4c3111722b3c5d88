//===- TensorsWriting.cpp - Tests of writing results ----------------------===//

#include "Spmd/Support/OutputFiles.h"
#include "TensorsFixture.h"
#include "llvm/ADT/ScopeExit.h"

#include <csignal>
#include <fcntl.h>
#include <map>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir::spmd;
using Writing = TensorFilesTest;
namespace fs = std::filesystem;

static HostTensor counting(const TensorSpec &spec) {
  HostTensor tensor(spec);
  for (int64_t i = 0; i < spec.getNumElements(); ++i)
    isFloat(spec.dtype) ? tensor.setFloat(i, i + 1)
                        : tensor.setInteger(i, i + 1);
  return tensor;
}

static const HostTensor small = counting(twoFloats);

/// Returns the error's message, which is empty on success.
static std::string save(const std::string &path,
                        llvm::ArrayRef<HostTensor> results = small) {
  return toString(writeResults(path, results));
}

static std::string slurp(const std::string &path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Every path under the test's folder, with the contents of files.
static std::map<std::string, std::string> snapshot() {
  std::map<std::string, std::string> files;
  for (const auto &entry : fs::recursive_directory_iterator("."))
    files[entry.path()] = entry.is_regular_file() ? slurp(entry.path()) : "";
  return files;
}

static auto lowerLimit(int resource, rlim_t value) {
  rlimit before;
  getrlimit(resource, &before);
  rlimit lowered{value, before.rlim_max};
  EXPECT_EQ(setrlimit(resource, &lowered), 0);
  return llvm::scope_exit([=] { setrlimit(resource, &before); });
}

TEST_F(Writing, SafetensorsIsTheDefaultAndIsAligned) {
  std::string header =
      R"({"result0":{"data_offsets":[8,9],"dtype":"BOOL","shape":[]},)"
      R"("result1":{"data_offsets":[0,8],"dtype":"F32","shape":[2]}})";
  header.resize(120, ' ');
  for (const char *path : {"a.safetensors", "a.bin", "a"}) {
    ASSERT_EQ(save(path, {counting({DType::Bool, {}}), small}), "");
    EXPECT_EQ(slurp(path),
              pack<uint64_t>({120}) + header + pack({1.0f, 2.0f}) + "\1");
  }
}

TEST_F(Writing, NpyIsAsNumPyWritesIt) {
  std::string header =
      "{'descr': '<V2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  ASSERT_EQ(save("a.npy", counting({DType::BF16, {2}})), "");
  EXPECT_EQ(slurp("a.npy"),
            npyWithHeader(header + "\n", pack<uint16_t>({0x3F80, 0x4000})));
}

TEST_F(Writing, EveryTypeComesBackFromEveryFormat) {
  for (int i = 0; i <= int(DType::F64); ++i) {
    TensorSpec spec{DType(i), {1, 2}};
    for (const char *path : {"a.npy", "a.NPZ", "a.safetensors"}) {
      ASSERT_EQ(save(path, counting(spec)), "");
      // A name of the same length leaves every offset as it is.
      std::string bytes = slurp(path);
      const char *name = bytes.starts_with("PK") ? "xx/arg0" : "arg0\"   ";
      for (size_t at; (at = bytes.find("result0")) != std::string::npos;)
        bytes.replace(at, strlen(name), name);
      EXPECT_EQ(read(put("b", bytes), spec),
                (Values{1, spec.dtype == DType::Bool ? 0.0 : 2.0}));
      EXPECT_TRUE(notes.empty());
    }
  }
}

TEST_F(Writing, ResultsAreNotArguments) {
  for (std::string path : {"a.safetensors", "a.npz", "new/"}) {
    ASSERT_EQ(save(path, {small, counting({DType::I8, {0}})}), "");
    EXPECT_EQ(readError(path),
              "cannot read arg0 from '" + path +
                  "': it holds results ('result0', 'result1'), not arguments, "
                  "which are named arg0, arg1...");
  }
}

TEST_F(Writing, NoResults) {
  for (std::string path : {"a.safetensors", "a.npz", "new/"}) {
    ASSERT_EQ(save(path, {}), "");
    EXPECT_EQ(readError(path),
              "cannot read arg0 from '" + path + "': it holds no tensors");
  }
}

TEST_F(Writing, AFolderKeepsItsOtherFiles) {
  put("100%/result0.npy", "old");
  put("100%/notes", "mine");
  ASSERT_EQ(save("100%", {small, small}), "");
  EXPECT_EQ(read("100%/result0.npy"), (Values{1, 2}));
  EXPECT_EQ(read("100%/result1.npy"), (Values{1, 2}));
  EXPECT_EQ(slurp("100%/notes"), "mine");
  EXPECT_EQ(snapshot().size(), 4u);
}

TEST_F(Writing, MoreResultsThanFileDescriptors) {
  auto limit = lowerLimit(RLIMIT_NOFILE, 32);
  ASSERT_EQ(save("out/", std::vector(40, small)), "");
  EXPECT_EQ(read("out/result39.npy"), (Values{1, 2}));
}

TEST_F(Writing, BadPathsChangeNothing) {
  put("out/result0.npy", "old");
  fs::create_directory("out/result1.npy");
  auto before = snapshot();
  EXPECT_EQ(save("out", {small, small}),
            "cannot write results to 'out': result1.npy: Is a directory");
  EXPECT_EQ(save("absent/a"),
            "cannot write results to 'absent/a': No such file or directory");
  EXPECT_EQ(save("a.npy", {small, small}),
            "cannot write results to 'a.npy': a .npy file holds one tensor, "
            "but there are 2; use a folder, .npz or .safetensors");
  EXPECT_EQ(snapshot(), before);
}

TEST_F(Writing, RunningOutOfRoomChangesNothing) {
  // This also makes LLVM install its signal handlers before ours.
  ASSERT_EQ(save("a.npz"), "");
  put("a.safetensors", "old");
  put("out/result0.npy", "old");
  auto before = snapshot();
  for (const char *path : {"a.safetensors", "a.npz", "out", "new/", "new"}) {
    std::string message;
    {
      auto handler = std::signal(SIGXFSZ, SIG_IGN);
      auto limit = lowerLimit(RLIMIT_FSIZE, 1000);
      message = save(path, {small, counting({DType::F32, {10000}})});
      std::signal(SIGXFSZ, handler);
    }
    EXPECT_TRUE(message.ends_with(": File too large")) << message;
    EXPECT_EQ(snapshot(), before);
  }
}

TEST_F(Writing, AFailedRenameUndoesTheEarlierOnes) {
  put("replaced", "old");
  auto before = snapshot();
  {
    OutputFiles files;
    for (const char *path : {"replaced", "created", "blocked"})
      ASSERT_EQ(toString(files.add(path, [](auto &os) { os << "new"; })), "");
    fs::create_directory("blocked");
    EXPECT_EQ(toString(files.commit()), "replacing 'blocked': Is a directory");
  }
  fs::remove("blocked");
  EXPECT_EQ(snapshot(), before);
}

TEST_F(Writing, LinksAndPermissionsSurvive) {
  fs::create_directory("sub");
  fs::create_symlink("target.npy", "sub/link.npy");
  ASSERT_EQ(save("sub/link.npy"), "");
  fs::permissions("sub/target.npy", fs::perms(0640));
  ASSERT_EQ(save("sub/link.npy"), "");
  EXPECT_TRUE(fs::is_symlink("sub/link.npy"));
  EXPECT_EQ(fs::status("sub/target.npy").permissions(), fs::perms(0640));
  EXPECT_EQ(read("sub/target.npy"), (Values{1, 2}));
}

TEST_F(Writing, ResultsMayReplaceTheFileTheyAreMappedFrom) {
  TensorSpec spec{DType::I32, {100000}};
  ASSERT_EQ(save("a.npy", counting(spec)), "");
  auto mapped = tryRead("a.npy", spec);
  ASSERT_TRUE(bool(mapped));
  ASSERT_EQ(save("a.npy", *mapped), "");
  EXPECT_EQ(read("a.npy", spec).at(99999), 100000);
}

TEST_F(Writing, AnArchiveIsTheSameInAPipeAndHasAFixedDate) {
  ASSERT_EQ(mkfifo("pipe.npz", 0600), 0);
  int reader = open("pipe.npz", O_RDONLY | O_NONBLOCK);
  ASSERT_EQ(save("pipe.npz", {small, small}), "");
  std::string received(1000, 0);
  received.resize(std::max<ssize_t>(::read(reader, received.data(), 1000), 0));
  close(reader);
  ASSERT_EQ(save("file.npz", {small, small}), "");
  ASSERT_EQ(received, slurp("file.npz"));
  EXPECT_EQ(received.substr(10, 4), pack<uint16_t>({0x6000, 0x21}));
}

TEST_F(Writing, PipesAndDevicesAreNotReplaced) {
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  int reader = open("pipe", O_RDONLY | O_NONBLOCK);
  ASSERT_EQ(save("pipe"), "");
  std::string received(1000, 0);
  received.resize(std::max<ssize_t>(::read(reader, received.data(), 1000), 0));
  close(reader);
  ASSERT_EQ(save("file"), "");
  EXPECT_EQ(received, slurp("file"));
  // Only code that spared the pipe is trusted with the real device.
  ASSERT_TRUE(fs::is_fifo("pipe"));
  EXPECT_EQ(save("/dev/null"), "");
  EXPECT_TRUE(fs::is_character_file("/dev/null"));
}
