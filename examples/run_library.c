// Runs a compiled library whose tensors are f32, on inputs of all ones:
//
//   build/bin/shard-run examples/row_split.mlir --entry=forward --compile=f.so
//   cc examples/run_library.c -Iruntime/include -Lbuild/lib -lSpmdRuntime
//   LD_LIBRARY_PATH=build/lib ./a.out f.so

#include <spmd/runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void check(SpmdStatus status) {
  if (!status)
    return;
  fprintf(stderr, "%s\n", spmdGetErrorMessage(status));
  spmdDestroyError(status);
  exit(1);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: %s LIBRARY [BACKEND]\n", argv[0]);
    return 2;
  }
  const SpmdProgram *program;
  SpmdOptions options = {.backend = argv[2]};
  SpmdSession *session;
  check(spmdLoadProgram(argv[1], &program));
  check(spmdCreateSession(program, &options, &session));

  SpmdTensorInfo info;
  for (int64_t i = 0; i < spmdGetNumArguments(session); ++i) {
    check(spmdDescribeArgument(session, i, &info));
    float *input = malloc(info.bytes);
    for (size_t j = 0; j < info.bytes / sizeof(float); ++j)
      input[j] = 1;
    check(spmdSetArgument(session, i, input));
    free(input);
  }
  check(spmdRunStep(session));

  check(spmdDescribeResult(session, 0, &info));
  float *output = malloc(info.bytes);
  check(spmdGetResult(session, 0, output, NULL));
  printf("result0 is %s and begins with %g\n", info.elementType, output[0]);
  free(output);
  spmdDestroySession(session);
  return 0;
}
