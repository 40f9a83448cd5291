// The entry point of libopgate_python.so, which opgate/worker.py calls.
#include "apps/builtin_operators.h"
#include "python/native/python_path.h"

extern "C" __attribute__((visibility("default"))) int opgate_serve(
    opgate::PythonCallback callback) {
  return opgate::serve_from_python(opgate::builtin_operators(), callback);
}
