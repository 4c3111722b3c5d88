//===- AttentionFixture.cpp - Check a call of attention -------------------===//
//
// All of a rank's tensors lie in its one argument, which is also the result.
//
//===----------------------------------------------------------------------===//

#include "AttentionFixture.h"
#include "../../runtime/Arithmetic.h"

#include <cmath>

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum Attention::Loop;
using enum ElementType;

static constexpr std::string_view kLoops = "bhgqkde";
static const std::map<Attention::Tensor, Attention::Tensor> kGradients = {
    {Query, QueryGradient},
    {Key, KeyGradient},
    {Value, ValueGradient},
    {Output, OutputGradient},
    {Bias, BiasGradient}};

void Attending::resize(Sizes sizes, ElementType type) {
  attention = {.type = type,
               .biasType = type,
               .sizes = {sizes.batch, sizes.heads, sizes.group, sizes.queries,
                         sizes.keys, sizes.depth, sizes.valueDepth},
               .strides = std::vector<Ints>(FirstMask),
               .scale = 2 / std::sqrt(sizes.depth + 1),
               .fill = -1e4,
               .queries = {sizes.queries},
               .keys = {sizes.keys}};
  generators.clear();
  lay(Query, "bhgqd");
  lay(Key, "bhkd");
  lay(Value, "bhke");
  lay(Output, "bhgqe");
  lay(Maximum, "bhgq");
  lay(Sum, "bhgq");
}

void Attending::lay(Attention::Tensor tensor, std::string_view loops) {
  Ints strides(kLoops.size());
  int64_t stride = 1;
  for (size_t i = loops.size(); i-- > 0;) {
    size_t loop = kLoops.find(loops[i]);
    strides[loop] = stride;
    stride *= std::max<int64_t>(attention.sizes[loop], 1);
  }
  attention.strides[tensor] = strides;
  if (kGradients.contains(tensor))
    attention.strides[kGradients.at(tensor)] = strides;
}

void Attending::split(int64_t length) {
  attention.queries = {length, 0, all, attention.getSize(Queries)};
  attention.keys = {length, 0, all, attention.getSize(Keys)};
}

void Attending::addMask(std::string_view loops, Generator get) {
  auto mask = Attention::Tensor(attention.strides.size());
  attention.strides.emplace_back();
  lay(mask, loops);
  generators[mask] = std::move(get);
}

void Attending::addSegments(Generator getForQuery, Generator getForKey) {
  lay(QuerySegments, "bq");
  lay(KeySegments, "bk");
  generators[QuerySegments] = std::move(getForQuery);
  generators[KeySegments] = std::move(getForKey);
}

static ElementType getType(const Attention &call, size_t tensor) {
  if (tensor >= QuerySegments)
    return tensor >= FirstMask ? Bool : I32;
  if (tensor == Maximum || tensor == Sum)
    return call.type == F64 ? F64 : F32;
  return tensor >= Bias ? call.biasType : call.type;
}

static bool isResult(const Attention &call, size_t tensor) {
  if (!call.isGradient())
    return tensor >= Output && tensor <= Sum;
  return (tensor >= QueryGradient && tensor <= ValueGradient) ||
         tensor == BiasGradient;
}

void Attending::fillInputs(const Attention &call, PlainAttention &plain) {
  // Every type holds these exactly.
  auto getRandom = [&] { return (int(random() % 257) - 128) / 128.0; };
  for (size_t tensor = 0; tensor < call.strides.size(); ++tensor) {
    auto found = generators.find(tensor);
    plain.forEachReal(tensor, [&](double &element) {
      element = found == generators.end()
                    ? getRandom()
                    : found->second(&element - plain.elements[tensor].data());
    });
  }
}

/// Makes the padding of the forward pass's results NaN, as that of inputs is.
static void poisonPadding(const Attention &call, int64_t device,
                          PlainAttention &plain) {
  PlainAttention poisoned(call, device);
  for (Attention::Tensor tensor : {Output, Maximum, Sum}) {
    std::vector<double> &values = poisoned.elements[tensor];
    poisoned.forEachReal(tensor, [&](double &element) {
      element = plain.elements[tensor][&element - values.data()];
    });
    plain.elements[tensor] = values;
  }
}

static void store(ElementType type, const std::vector<double> &values,
                  char *memory) {
  withType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
    for (auto *next = reinterpret_cast<Stored *>(memory); double value : values)
      if (!std::isnan(value))
        *next++ = Stored(Wide(value));
      else
        ++next;
  });
}

static std::vector<double> load(ElementType type, size_t count,
                                const char *memory) {
  std::vector<double> values;
  withType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
    for (size_t i = 0; i < count; ++i)
      values.push_back(Wide(reinterpret_cast<const Stored *>(memory)[i]));
  });
  return values;
}

/// The error that is allowed, relative to a tensor's largest element.
static double getTolerance(ElementType type) {
  return type == F64 ? 1e-12 : type == F32 ? 2e-5 : type == F16 ? 2e-3 : 1.6e-2;
}

static void expectNear(const std::vector<double> &actual,
                       const std::vector<double> &expected, double tolerance) {
  // A maximum that is the fill must not loosen the check of the others.
  double largest = 0.1;
  for (double value : expected)
    largest = value > -1e3 ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(expected[i]))
      ASSERT_TRUE(std::isnan(actual[i])) << "element " << i;
    else if (actual[i] != expected[i])
      ASSERT_NEAR(actual[i], expected[i], tolerance * largest)
          << "element " << i;
  }
}

/// Where the step finds index 0 of each tensor, or -1 if it is absent.
static Ints origins;

static void callAttention(SpmdRank *rank, int64_t, void *const *arguments,
                          void *) {
  std::vector<void *> tensors;
  for (int64_t origin : origins)
    tensors.push_back(origin < 0 ? nullptr
                                 : static_cast<char *>(arguments[0]) + origin);
  spmdAttend(rank, 0, tensors.data());
}

void Attending::checkCall(const Attention &call) {
  std::vector<PlainAttention> plains;
  for (int64_t device = 0; device < manifest.devices; ++device) {
    PlainAttention &plain = plains.emplace_back(call, device);
    fillInputs(call, plain);
    plain.run(hasOtherKeys && call.isGradient());
    if (call.isGradient())
      poisonPadding(call, device, plain);
  }

  constexpr int64_t kAlignment = 64;
  Ints starts;
  int64_t bytes = 0;
  origins.clear();
  for (size_t tensor = 0; tensor < call.strides.size(); ++tensor) {
    int64_t width = getByteWidth(getType(call, tensor));
    bytes += misalignment * width;
    starts.push_back(bytes);
    origins.push_back(call.strides[tensor].empty()
                          ? -1
                          : bytes + plains[0].origins[tensor] * width);
    bytes += plains[0].elements[tensor].size() * width;
    bytes += kAlignment - bytes % kAlignment;
  }
  auto forEachTensor = [&](auto use) {
    for (int64_t device = 0; device < manifest.devices; ++device)
      for (size_t tensor = 0; tensor < starts.size(); ++tensor)
        use(device, tensor, plains[device].elements[tensor],
            device * bytes + starts[tensor]);
  };
  // All ones is a NaN in every float type.
  std::vector<char> before(manifest.devices * bytes, -1), after(before.size());
  forEachTensor([&](int64_t, size_t tensor, auto &values, int64_t start) {
    if (!isResult(call, tensor))
      store(getType(call, tensor), values, &before[start]);
  });

  manifest.attentions = {call};
  Axes devices{{1}, {manifest.devices}};
  manifest.arguments =
      manifest.results = {getVector(before.size(), devices, I8)};
  manifest.results[0].argument = 0;
  program.step = callAttention;
  ASSERT_EQ(create(), "");
  for (int step = 0; step < numSteps; ++step)
    ASSERT_NO_FATAL_FAILURE(runOn(before.data(), after.data()));

  forEachTensor([&](int64_t device, size_t tensor, auto &values,
                    int64_t start) {
    if (!isResult(call, tensor))
      return;
    SCOPED_TRACE(testing::Message() << "rank " << device << ", tensor "
                                    << tensor << ", type " << int(call.type));
    ElementType type = getType(call, tensor);
    expectNear(load(type, values.size(), &after[start]), values,
               std::max(getTolerance(type), getTolerance(call.type)));
    std::fill_n(&after[start], values.size() * getByteWidth(type), -1);
  });
  EXPECT_TRUE(after == before) << "the call wrote outside its results";
}

void Attending::checkForward() {
  Attention call = attention;
  for (auto [tensor, gradient] : kGradients)
    call.strides[gradient].clear();
  checkCall(call);
}

void Attending::check() {
  checkForward();
  checkGradient();
}
