//===- TensorsSafetensors.cpp - Tests of safetensors and shards -----------===//

#include "TensorsFixture.h"

using namespace mlir::spmd;
using Safetensors = TensorFilesTest;

static std::string entry(const std::string &name,
                         const std::string &offsets = "0, 8",
                         const std::string &dtype = "F32",
                         const std::string &shape = "2") {
  return '"' + name + R"(": {"dtype": ")" + dtype + R"(", "shape": [)" + shape +
         R"(], "data_offsets": [)" + offsets + "]}";
}

static std::string file(const std::string &entries,
                        const std::string &data = pack({1.0f, 2.0f})) {
  return pack<uint64_t>({entries.size() + 2}) + "{" + entries + "}" + data;
}

static std::string repeat(const std::string &text, int count) {
  std::string result;
  while (count--)
    result += text;
  return result;
}

TEST_F(Safetensors, MetadataOtherTensorsAndUnalignedData) {
  std::string entries = R"("__metadata__": {"a": "\")" + repeat("[", 50) +
                        R"("}, )" + entry("arg0", "3, 11") + "," +
                        entry("arg1", "1, 3", "BF16", "") + "," +
                        entry("other", "0, 1", "F8_E8M0", "");
  put("a.npz",
      file(entries, "?" + pack<uint16_t>({0xC020}) + pack({1.0f, 2.0f})));
  EXPECT_EQ(read("a.npz", {twoFloats, {DType::BF16, {}}}),
            (Values{1, 2, -2.5}));
  EXPECT_TRUE(notes.empty());
}

TEST_F(Safetensors, HeaderLengthsThatLookLikeText) {
  for (size_t length : {0x7B, 0x4B50, 0x7BFEFF}) {
    std::string entries = entry("arg0");
    entries.resize(length - 2, ' ');
    EXPECT_EQ(read(put("a", file(entries))), (Values{1, 2}));
  }
}

TEST_F(Safetensors, IsMapped) {
  std::string bytes =
      file(entry("arg0", "0, 100000", "U8", "100000"), std::string(100000, 0));
  expectMapped(bytes, {DType::U8, {100000}}, bytes.size() - 100000);
}

TEST_F(Safetensors, TruncationNamesTheArgumentThatIsCut) {
  put("a", file(entry("arg0") + "," + entry("arg1", "8, 16"),
                pack({1.0f, 2.0f, 3.0f})));
  EXPECT_EQ(readError("a", {twoFloats, twoFloats}),
            "cannot read arg1 from 'a': the data is truncated: f32[2] takes 8 "
            "bytes, but there are 4");
  EXPECT_EQ(refusal(pack<uint64_t>({1000}) + "{}"),
            "the safetensors header is truncated: it claims 1000 bytes, but "
            "there are 2");
  expectEveryTruncationRefused(file(entry("arg0")));
}

TEST_F(Safetensors, BadEntries) {
  EXPECT_EQ(refusal(file(entry("arg0", "0, 8", "C64"))),
            "the element type 'C64' is not supported");
  EXPECT_EQ(refusal(file(entry("arg0", "0, 8", "F32", "2.5"))),
            "the header entry 'arg0' is malformed: expected integer at "
            "(root).shape[0]");
  EXPECT_EQ(refusal(file(entry("arg0", "0, 8", "F16"))),
            "the data is too long: f16[2] takes 4 bytes, but there are 8");
}

TEST_F(Safetensors, RangesMustCoverTheDataExactly) {
  EXPECT_EQ(refusal(file(entry("arg0", "8, 0"))),
            "the data_offsets of 'arg0' are not a range");
  EXPECT_EQ(refusal(file(entry("arg0") + "," + entry("b"))),
            "the data of 'b' starts at byte 0, not 8; tensors may not overlap "
            "or leave gaps");
  EXPECT_EQ(refusal(file(entry("arg0")) + "xy"),
            "2 bytes follow the last tensor");
}

TEST_F(Safetensors, JsonIsBounded) {
  EXPECT_EQ(refusal(file("\"a\":" + repeat("[", 1000000))),
            "the JSON nests more than 32 deep");
  EXPECT_EQ(refusal(file("\"a\":[" + repeat("{},", 100000))),
            "the JSON has more than 100000 objects");
  EXPECT_EQ(refusal(file("\"a\":[" + repeat("0,", 2000000))),
            "the JSON has more than 2000000 values");
  std::filesystem::resize_file(put("sparse", "{"), 100'000'001);
  EXPECT_EQ(readError("sparse"), "cannot read arg0 from 'sparse': the JSON is "
                                 "longer than 100000000 bytes");
}

namespace {
class Shards : public TensorFilesTest {
protected:
  void SetUp() override {
    TensorFilesTest::SetUp();
    put("m/a.safetensors", file(entry("arg1"), pack({3.0f, 4.0f})));
    put("m/b.safetensors", file(entry("arg0")));
  }

  std::string errorForShard(const std::string &shard) {
    return readError(
        put("m/index.json", R"({"weight_map": {"arg0": ")" + shard + "\"}}"));
  }

  const std::string index =
      "{\"metadata\": {\"total_size\": 16},\r\n"
      R"("weight_map": {"arg0": "b.safetensors", "arg1": "a.safetensors", )"
      "\"other\": \"absent\"}}\r\n";
};
} // namespace

TEST_F(Shards, GivenTheIndexOrItsFolder) {
  std::string path = put("m/model.safetensors.index.json", index);
  EXPECT_EQ(read(path, {twoFloats, twoFloats}), (Values{1, 2, 3, 4}));
  EXPECT_EQ(read("m", {twoFloats, twoFloats}), (Values{1, 2, 3, 4}));
}

TEST_F(Shards, ByteOrderMarksChangeNothing) {
  std::string little = "\xFF\xFE", big = "\xFE\xFF";
  for (char c : index) {
    little += {c, 0};
    big += {0, c};
  }
  for (const std::string &text : {"\xEF\xBB\xBF" + index, little, big})
    EXPECT_EQ(read(put("m/index.json", text), {twoFloats, twoFloats}),
              (Values{1, 2, 3, 4}));
}

TEST_F(Shards, AFolderMustOfferOneChoice) {
  EXPECT_EQ(readError("m"),
            "cannot read arg0 from 'm': the folder holds 'a.safetensors', "
            "'b.safetensors'; name the one file or index to read");
  std::filesystem::remove("m/a.safetensors");
  EXPECT_EQ(read("m"), (Values{1, 2}));
  put("m/index.json", index);
  put("m/arg0.npy", npyOfTwo(5, 6));
  EXPECT_EQ(readError("m"),
            "cannot read arg0 from 'm': the folder holds 'arg0.npy', "
            "'index.json'; name the one file or index to read");
}

TEST_F(Shards, ErrorsNameTheShard) {
  std::string prefix = "cannot read arg0 from 'm/index.json' (in ";
  EXPECT_EQ(errorForShard("absent"),
            prefix + "'absent'): No such file or directory");
  EXPECT_EQ(errorForShard("index.json"),
            prefix + "'index.json'): not in safetensors format");
  EXPECT_EQ(errorForShard("a.safetensors"),
            prefix +
                "'a.safetensors'): no tensor is named 'arg0'; found 'arg1'");
}

TEST_F(Shards, MayNotLeaveTheFolder) {
  for (const std::string &shard : Strings{
           "../m/b.safetensors", std::filesystem::absolute("m/b.safetensors")})
    EXPECT_TRUE(errorForShard(shard).ends_with(
        "): a shard must be inside the index's folder"))
        << shard;
}

TEST_F(Shards, BadIndexes) {
  EXPECT_EQ(
      refusal("{}"),
      "the JSON has no 'weight_map' object, so it is not a safetensors index");
  EXPECT_EQ(refusal(R"({"weight_map": {"arg0": 1}})"),
            "'weight_map' gives no file name for 'arg0'");
  EXPECT_EQ(refusal(pack<uint16_t>({0xFEFF, '{', 0xD800, '}'})),
            "the UTF-16 text is damaged");
  EXPECT_TRUE(refusal("{\n\"a\" 1}").starts_with("invalid JSON: [2:"));
}
