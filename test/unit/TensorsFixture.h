//===- TensorsFixture.h - Files for the tensor tests ------------*- C++ -*-===//

#ifndef SPMD_TEST_UNIT_TENSORSFIXTURE_H
#define SPMD_TEST_UNIT_TENSORSFIXTURE_H

#include "Spmd/Tensors/TensorFiles.h"
#include "llvm/Support/FileSystem.h"
#include "gtest/gtest.h"

#include <filesystem>
#include <fstream>

namespace mlir::spmd {

using Values = std::vector<double>;
using Strings = std::vector<std::string>;

template <typename T>
std::string pack(std::initializer_list<T> values) {
  return {reinterpret_cast<const char *>(values.begin()),
          values.size() * sizeof(T)};
}

inline std::string npyWithHeader(const std::string &header,
                                 const std::string &data = "",
                                 char version = 1) {
  std::string length = pack({uint32_t(header.size())});
  return "\x93NUMPY" + pack<char>({version, 0}) +
         length.substr(0, version == 1 ? 2 : 4) + header + data;
}

inline std::string npy(const std::string &descr, const std::string &shape,
                       const std::string &data, bool fortran = false) {
  return npyWithHeader("{'descr': '" + descr + "', 'fortran_order': " +
                           (fortran ? "True" : "False") + ", 'shape': (" +
                           shape + "), }\n",
                       data);
}

inline const TensorSpec twoFloats{DType::F32, {2}};

inline std::string npyOfTwo(float first, float second) {
  return npy("<f4", "2,", pack({first, second}));
}

/// Runs each test in an empty folder, so that messages have short paths.
class TensorFilesTest : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("spmd-test", scratch));
    std::filesystem::current_path(scratch.c_str());
  }

  void TearDown() override {
    std::filesystem::current_path(home);
    std::filesystem::remove_all(scratch.c_str());
  }

  /// Returns `path`.
  static std::string put(const std::string &path, const std::string &bytes) {
    std::filesystem::create_directories(
        std::filesystem::absolute(path).parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  llvm::Expected<std::vector<HostTensor>>
  tryRead(const std::string &path, llvm::ArrayRef<TensorSpec> specs) {
    notes.clear();
    return readArguments(path, specs, [&](const llvm::Twine &note) {
      notes.push_back(note.str());
    });
  }

  /// The elements of all the arguments, end to end.
  Values read(const std::string &path,
              llvm::ArrayRef<TensorSpec> specs = twoFloats) {
    auto tensors = tryRead(path, specs);
    Values values;
    if (!tensors) {
      ADD_FAILURE() << toString(tensors.takeError());
      return values;
    }
    for (auto [tensor, spec] : llvm::zip_equal(*tensors, specs)) {
      EXPECT_EQ(tensor.getSpec(), spec);
      for (int64_t i = 0; i < spec.getNumElements(); ++i)
        values.push_back(tensor.getAsDouble(i));
    }
    return values;
  }

  std::string readError(const std::string &path,
                        llvm::ArrayRef<TensorSpec> specs = twoFloats) {
    return toString(tryRead(path, specs).takeError());
  }

  /// Why a file of `bytes` is refused. Checks that the message first names the
  /// file and the argument.
  std::string refusal(const std::string &bytes,
                      const TensorSpec &spec = twoFloats) {
    std::string message = readError(put("file", bytes), spec);
    llvm::StringRef reason = message;
    EXPECT_TRUE(reason.consume_front("cannot read arg0 from 'file': "))
        << message;
    return reason.str();
  }

  void expectEveryTruncationRefused(const std::string &bytes) {
    for (size_t length = 0; length < bytes.size(); ++length)
      EXPECT_NE(refusal(bytes.substr(0, length)), "") << length;
  }

  /// A view of a mapped file sees a later change to it; a copy would not.
  void expectMapped(const std::string &bytes, const TensorSpec &spec,
                    size_t dataOffset) {
    auto note = [](const llvm::Twine &text) { ADD_FAILURE() << text.str(); };
    auto readers = openArguments(put("file", bytes), spec, note);
    ASSERT_TRUE(bool(readers)) << toString(readers.takeError());
    char first = 0;
    llvm::cantFail(readers->front()([&](ReadRunFn read) {
      std::fstream("file").seekp(dataOffset).put(42);
      read(0, 1, &first);
    }));
    EXPECT_EQ(first, 42);
  }

  Strings notes;

private:
  std::filesystem::path home = std::filesystem::current_path();
  llvm::SmallString<128> scratch;
};

} // namespace mlir::spmd

#endif // SPMD_TEST_UNIT_TENSORSFIXTURE_H
