//===- TensorsNpz.cpp - Tests of .npz archives ----------------------------===//

#include "TensorsFixture.h"

#include <zlib.h>

using namespace mlir::spmd;
using Npz = TensorFilesTest;

namespace {
/// The fields are open to change, so that an archive can be made to lie.
struct Member {
  Member(std::string name, const std::string &contents)
      : name(std::move(name)), data(contents), size(contents.size()),
        checksum(crc32_z(0, llvm::StringRef(contents).bytes_begin(), size)) {}

  std::string name, data;
  uint64_t size;
  uint32_t checksum;
  uint16_t flags = 0, method = 0;
};
} // namespace

static Member deflated(Member member) {
  uLongf length = compressBound(member.size);
  std::string wrapped(length, 0);
  EXPECT_EQ(compress(reinterpret_cast<Bytef *>(wrapped.data()), &length,
                     llvm::StringRef(member.data).bytes_begin(), member.size),
            Z_OK);
  // Zip wants the stream without zlib's header and trailer.
  member.data = wrapped.substr(2, length - 6);
  member.method = 8;
  return member;
}

static std::string zip(const std::vector<Member> &members, bool zip64 = false) {
  auto narrow = [&](uint64_t value) {
    return zip64 ? UINT32_MAX : uint32_t(value);
  };
  std::string body, directory;
  for (const Member &m : members) {
    // An unknown extra field comes first, as it does from Info-ZIP.
    std::string extra = pack<uint16_t>({0x5455, 2, 0});
    if (zip64)
      extra += pack<uint16_t>({1, 24}) +
               pack<uint64_t>({m.size, m.data.size(), body.size()});
    std::string common =
        pack<uint16_t>({45, m.flags, m.method, 0, 0}) +
        pack({m.checksum, narrow(m.data.size()), narrow(m.size)}) +
        pack({uint16_t(m.name.size()), uint16_t(extra.size())});
    directory += "PK\1\2" + pack<uint16_t>({45}) + common + std::string(10, 0) +
                 pack({narrow(body.size())}) + m.name + extra;
    body += "PK\3\4" + common + m.name + extra + m.data;
  }
  std::string file = body + directory;
  if (zip64)
    file += "PK\6\6" + pack<uint64_t>({44}) + pack<uint16_t>({45, 45}) +
            pack<uint64_t>({0, members.size(), members.size(), directory.size(),
                            body.size()}) +
            "PK\6\7" + pack({0}) + pack<uint64_t>({file.size()}) + pack({1});
  uint16_t count = narrow(members.size());
  return file + "PK\5\6" + pack<uint16_t>({0, 0, count, count}) +
         pack({narrow(directory.size()), narrow(body.size())}) +
         pack<uint16_t>({0});
}

static const Member first("arg0.npy", npyOfTwo(1, 2));

TEST_F(Npz, StoredAndDeflatedWithAndWithoutZip64) {
  for (bool zip64 : {false, true})
    EXPECT_EQ(
        read(put("a.dat",
                 zip({deflated({"arg1.npy", npyOfTwo(3, 4)}), first}, zip64)),
             {twoFloats, twoFloats}),
        (Values{1, 2, 3, 4}));
}

TEST_F(Npz, PositionalNames) {
  put("a.npz",
      zip({{"arr_0.npy", npyOfTwo(1, 2)}, {"arr_1.npy", npyOfTwo(3, 4)}}));
  EXPECT_EQ(read("a.npz", {twoFloats, twoFloats}), (Values{1, 2, 3, 4}));
  EXPECT_EQ(readError("a.npz", {twoFloats, twoFloats, twoFloats}),
            "cannot read arg2 from 'a.npz': no tensor is named 'arr_2'; found "
            "'arr_0', 'arr_1'");
}

TEST_F(Npz, ZippedFolderWithAComment) {
  std::string file = zip({{"in/", ""}, {"in/arg0.npy", npyOfTwo(1, 2)}});
  file[file.size() - 2] = 5;
  EXPECT_EQ(read(put("a.zip", file + "hello")), (Values{1, 2}));
}

TEST_F(Npz, LargeStoredMembersAreMapped) {
  std::string file =
      zip({{"arg0.npy", npy("|u1", "2000000,", std::string(2000000, 'x'))}});
  expectMapped(file, {DType::U8, {2000000}}, file.find("xxxx"));
}

TEST_F(Npz, LargeDeflatedMembersAreInflatedOnlyIfTheShapeIsRight) {
  TensorSpec spec{DType::U8, {2000000}};
  Member member =
      deflated({"arg0.npy", npy("|u1", "2000000,", std::string(2000000, 7))});
  EXPECT_TRUE(read(put("a", zip({member})), spec) == Values(2000000, 7));
  member.checksum ^= 1;
  EXPECT_EQ(refusal(zip({member}), spec),
            "the zip member is damaged: its checksum does not match");
  EXPECT_EQ(refusal(zip({member})),
            "it is ui8[2000000], but the program takes f32[2]");
}

TEST_F(Npz, FalseSizes) {
  Member member = deflated(first);
  member.size += 1;
  EXPECT_EQ(refusal(zip({member})),
            "the compressed data is damaged or truncated");
  member.size -= 2;
  EXPECT_EQ(refusal(zip({member})),
            "the compressed data is damaged or truncated");
  member.size = uint64_t(1) << 40;
  EXPECT_EQ(refusal(zip({member}, true)),
            "the zip member claims 1099511627776 bytes, which its " +
                std::to_string(member.data.size()) +
                " bytes in the archive cannot hold");
}

TEST_F(Npz, UnsupportedMembers) {
  Member member = first;
  member.method = 12;
  EXPECT_EQ(refusal(zip({member})),
            "zip compression method 12 is not supported; only deflate is");
  member.flags = 1;
  EXPECT_EQ(refusal(zip({member})), "the zip member is encrypted");
}

TEST_F(Npz, Damage) {
  std::string file = zip({first}, true);
  auto changed = [&](size_t position) {
    return std::string(file).replace(position, 1, "\x7F");
  };
  size_t directory = file.find("PK\1\2");
  EXPECT_EQ(refusal(changed(directory)), "the zip directory is damaged");
  EXPECT_EQ(refusal(changed(directory - 1)),
            "the zip member is damaged: its checksum does not match");
  EXPECT_EQ(refusal(changed(file.find("arg0"))),
            "the zip member is truncated or not where the directory says");
  EXPECT_EQ(refusal(changed(file.find("PK\6\6") + 34)),
            "the zip directory is damaged");
  EXPECT_EQ(refusal(changed(0).replace(0, 4, "PK\5\6")),
            "the zip member is truncated or not where the directory says");
  EXPECT_EQ(refusal(file.substr(0, directory)),
            "the zip archive is truncated: it has no directory");
  expectEveryTruncationRefused(file);
}

TEST_F(Npz, TheLimitOnMembers) {
  std::vector<Member> members(100'000, {"in/", ""});
  members.back() = first;
  EXPECT_EQ(read(put("a", zip(members, true))), (Values{1, 2}));
  // The larger directory is given up before its end.
  for (size_t count : {100'001, 250'000}) {
    members.resize(count, members.front());
    EXPECT_EQ(refusal(zip(members, true)),
              "the zip archive has too many members; the limit is 100000");
  }
}

TEST_F(Npz, WrongNames) {
  EXPECT_EQ(refusal(zip({})), "it holds no tensors");
  EXPECT_EQ(refusal(zip({first, first})),
            "more than one tensor is named 'arg0'");
  std::vector<Member> members;
  for (int i = 1; i <= 11; ++i)
    members.emplace_back("w" + std::to_string(i) + ".npy", "");
  EXPECT_EQ(refusal(zip(members)),
            "no tensor is named 'arg0'; found 'w1', 'w2', 'w3', 'w4', 'w5', "
            "'w6', 'w7', 'w8' and 3 more");
}
