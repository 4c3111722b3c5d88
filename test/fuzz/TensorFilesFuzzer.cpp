//===- TensorFilesFuzzer.cpp - Read arbitrary bytes as arguments ----------===//
//
// An input is a file and two more bytes: the position of the expected type in
// DType, and of the expected shapes in `signatures`. A seed is made by
// appending those bytes to a real file.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Tensors/TensorFiles.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>

using namespace llvm;
using namespace mlir::spmd;

static const std::vector<std::vector<SmallVector<int64_t>>> signatures = {
    {{2, 3}}, {{}}, {{2, 0}}, {{2, 3, 2}, {4}}, {{200, 200}}};

static void require(bool holds, const Twine &complaint) {
  if (!holds)
    report_fatal_error(complaint);
}

namespace {
/// Holds the input alone, so that an index reaches no other file.
struct ScratchFolder {
  ScratchFolder() {
    require(!sys::fs::createUniqueDirectory("spmd-fuzz", path),
            "cannot create a folder");
  }
  ~ScratchFolder() { sys::fs::remove_directories(path); }
  SmallString<128> path;
};
} // namespace

static void checkArgument(const HostTensor &tensor, const TensorSpec &spec) {
  require(tensor.getSpec() == spec, "not the expected type or shape");
  // Reading both ends lets ASan see a view that overhangs its storage.
  if (int64_t count = spec.getNumElements()) {
    tensor.getAsDouble(0);
    tensor.getAsDouble(count - 1);
  }
  if (spec.dtype == DType::Bool)
    for (char byte : ArrayRef(tensor.data(), spec.getNumBytes()))
      require(byte == 0 || byte == 1, "a bool is neither 0 nor 1");
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2)
    return -1;
  auto dtype = DType(data[size - 2] % (int(DType::F64) + 1));
  std::vector<TensorSpec> expected;
  for (const auto &shape : signatures[data[size - 1] % signatures.size()])
    expected.push_back({dtype, shape});

  static ScratchFolder folder;
  std::string path = (folder.path + "/input").str();
  // Truncating a file in place makes some file systems flush it to disk.
  sys::fs::remove(path);
  require(std::ofstream(path, std::ios::binary)
              .write(reinterpret_cast<const char *>(data), size - 2)
              .flush()
              .good(),
          "cannot write the input");

  auto arguments = readArguments(path, expected, [](const Twine &note) {
    require(StringRef(note.str()).contains("arg") ||
                StringRef(note.str()).contains("arr_"),
            "a note names no tensor");
  });
  if (!arguments) {
    std::string message = toString(arguments.takeError());
    require(StringRef(message).starts_with("cannot read arg") &&
                StringRef(message).contains(path),
            "no argument or file is named in: " + message);
    return 0;
  }
  require(arguments->size() == expected.size(), "not the expected count");
  for (auto [tensor, spec] : zip(*arguments, expected))
    checkArgument(tensor, spec);
  return 0;
}
