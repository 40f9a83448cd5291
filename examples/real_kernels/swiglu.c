/* out = silu(gate) * up. The faulty twin takes four elements at a time, even at the end. */
#include <math.h>
#include <stddef.h>

void swiglu(const float* gate, const float* up, float* out, size_t count) {
  for (size_t i = 0; i < count; ++i) out[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}

void faulty_swiglu(const float* gate, const float* up, float* out, size_t count) {
  for (size_t i = 0; i < count; i += 4) swiglu(gate + i, up + i, out + i, 4);
}
