// It needs more registers than its bounds allow, so the flags of our kernels must refuse it.
__global__ void __launch_bounds__(1024, 2) spills(volatile float* data) {
  float values[64];
#pragma unroll
  for (int i = 0; i < 64; ++i) values[i] = data[i];
#pragma unroll
  for (int i = 0; i < 64; ++i) data[i] = values[63 - i];
}
