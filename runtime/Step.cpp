//===- Step.cpp - What compiled code calls --------------------------------===//

#include "spmd/step.h"
#include "Session.h"

using namespace spmd_runtime;

/// Runs a call that compiled code makes, which has no way to see a failure.
template <typename Fn>
static void callInStep(SpmdRank *rank, const char *operation, int64_t number,
                       Fn body) {
  Health &health = rank->session->health;
  if (health.hasFailed())
    return;
  rank->activity->enter(operation, number);
  try {
    body(*rank->device);
  } catch (const std::exception &error) {
    health.fail(nameRank(rank->number) + ", " + rank->activity->describe() +
                ": " + error.what());
  }
  rank->activity->leave();
}

static void checkNumber(int64_t number, int64_t count) {
  if (number < 0 || number >= count)
    throw Failure("the manifest has only " + std::to_string(count));
}

template <typename Fn>
static void callCollective(SpmdRank *rank, MarkedCall call, Fn body) {
  const std::vector<Collective> &all = rank->session->manifest.collectives;
  const char *name = size_t(call.collective) < all.size()
                         ? getName(all[call.collective].kind)
                         : "collective";
  callInStep(rank, name, call.collective, [&](Device &device) {
    checkNumber(call.collective, all.size());
    if (!rank->marked)
      return body(device);
    rank->marked->push_back(call);
    device.mark();
    body(device);
    device.mark();
  });
}

void spmdStart(SpmdRank *rank, int64_t collective, void *const *buffers) {
  callCollective(rank, {collective, /*isStart=*/true}, [&](Device &device) {
    const Collective &call = rank->session->manifest.collectives[collective];
    rank->counters.calls[collective] += !call.isPointToPoint || buffers[0];
    if (!call.ragged.empty()) {
      FetchedRuns &runs = rank->runs[collective];
      rank->counters.sentBytes[collective] +=
          runs.fetch(device, rank->number, call, buffers);
      buffers = runs.buffers.data();
    }
    device.start(collective, buffers);
  });
}

void spmdWait(SpmdRank *rank, int64_t collective) {
  callCollective(rank, {collective, /*isStart=*/false},
                 [&](Device &device) { device.wait(collective); });
}

void spmdMultiply(SpmdRank *rank, int64_t number, const void *lhs,
                  const void *rhs, void *result) {
  spmdMultiplyAndFinish(rank, number, lhs, rhs, result, nullptr, nullptr);
}

template <typename Fn>
static void callProduct(SpmdRank *rank, int64_t number, Fn body) {
  const std::vector<Product> &products = rank->session->manifest.products;
  callInStep(rank, "product", number, [&](Device &device) {
    checkNumber(number, products.size());
    const Product &product = products[number];
    rank->counters.flops += product.isConvolution ? 0 : product.getFlops();
    body(device, product);
  });
}

void spmdMultiplyAndFinish(SpmdRank *rank, int64_t number, const void *lhs,
                           const void *rhs, void *result,
                           SpmdBlockKernel kernel, const int64_t *parameters) {
  callProduct(rank, number, [&](Device &device, const Product &product) {
    Epilogue epilogue;
    if (kernel)
      epilogue = [=](Interval rows, Interval columns) {
        kernel(parameters, rows.first, rows.end, columns.first, columns.end);
      };
    device.multiply(product, lhs, rhs, result, epilogue);
  });
}

int32_t spmdMultiplyFused(SpmdRank *rank, int64_t number, const void *lhs,
                          const void *rhs, void *result, const void *bias,
                          const void *addend, int64_t activation,
                          void *target) {
  bool isFused = false;
  callProduct(rank, number, [&](Device &device, const Product &product) {
    isFused = device.multiplyFused(
        product, lhs, rhs, {bias, addend, SpmdActivation(activation), target});
    if (!isFused)
      device.multiply(product, lhs, rhs, result, /*epilogue=*/{});
  });
  return isFused;
}

void spmdForget(SpmdRank *rank, int64_t key) { rank->device->forget(key); }

void spmdForgetIfChanged(SpmdRank *rank, int64_t key, int64_t argument) {
  if (rank->session->versions.hasChanged(argument))
    spmdForget(rank, key);
}

void spmdMultiplyGroups(SpmdRank *rank, int64_t number, void *const *tensors) {
  const std::vector<Product> &products = rank->session->manifest.products;
  callInStep(rank, "product", number, [&](Device &device) {
    checkNumber(number, products.size());
    rank->counters.flops += multiplyGroups(device, products[number], tensors);
  });
}

void spmdAttend(SpmdRank *rank, int64_t number, void *const *tensors) {
  const std::vector<Attention> &attentions = rank->session->manifest.attentions;
  callInStep(rank, "attention", number, [&](Device &device) {
    checkNumber(number, attentions.size());
    rank->counters.flops += int64_t(attentions[number].getFlops(rank->number));
    device.attend(number, tensors);
  });
}

void spmdCountLookup(SpmdRank *rank) { ++rank->counters.lookups; }

void spmdLaunch(SpmdRank *rank, int64_t kernel, int64_t blocks, int64_t threads,
                int64_t *parameters, int64_t count) {
  callInStep(rank, "kernel", kernel, [&](Device &device) {
    checkNumber(kernel, rank->session->manifest.numKernels);
    device.launch(kernel, blocks, threads, {parameters, size_t(count)});
  });
}

int64_t spmdFetch(SpmdRank *rank, const void *scalar, int64_t bytes) {
  int64_t word = 0;
  callInStep(rank, "the fetch of a scalar", -1,
             [&](Device &device) { word = device.fetch(scalar, bytes); });
  return word;
}

void spmdSpread(SpmdRank *rank,
                void (*kernel)(const int64_t *, int64_t, int64_t),
                const int64_t *parameters, int64_t size) {
  callInStep(rank, "a kernel", -1, [&](Device &device) {
    device.spread(size, [&](int64_t begin, int64_t end) {
      kernel(parameters, begin, end);
    });
  });
}

int32_t spmdIsHealthy(SpmdRank *rank) {
  return !rank->session->health.hasFailed();
}
