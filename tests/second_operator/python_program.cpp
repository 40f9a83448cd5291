#include "paths/python/python_path.h"
#include "spec.h"

extern "C" __attribute__((visibility("default"))) int opgate_serve(
    opgate::PythonCallback callback) {
  return opgate::serve_from_python({opgate::foreach_scale_spec()}, callback);
}
