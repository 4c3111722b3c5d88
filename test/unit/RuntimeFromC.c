//===- RuntimeFromC.c - The runtime's header, as C sees it ----------------===//

#include "spmd/runtime.h"

#include <stddef.h>

SpmdStatus runOnceFromC(const SpmdProgram *program, const void *input,
                        void *output) {
  SpmdSession *session = NULL;
  SpmdStatus status = spmdCreateSession(program, NULL, &session);
  if (!status)
    status = spmdSetArgument(session, 0, input);
  if (!status)
    status = spmdRunStep(session);
  if (!status)
    status = spmdGetResult(session, 0, output, NULL);
  spmdDestroySession(session);
  return status;
}
