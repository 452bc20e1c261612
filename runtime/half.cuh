// The hardware's conversions of halves, which round once to nearest even and keep subnormals.
__device__ __forceinline__ float widen_f16(unsigned short half) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}

__device__ __forceinline__ unsigned short narrow_f16(float x) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}

#if __CUDA_ARCH__ >= 800
// Two at once take no longer than one. The first goes to the low half.
__device__ __forceinline__ unsigned narrow_bf16_pair(float first, float second) {
  unsigned halves;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(second), "f"(first));
  return halves;
}
#endif
