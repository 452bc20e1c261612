// Single instructions against values worked out from the PTX ISA, and whole kernels against the host and cuRAND.
#include <bit>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <random>

#include "fixture.h"

namespace {

struct Case {
  const char* code;  // leaves its result in one of %p, %h, %r and %d
  uint64_t expected;
};

class Instructions : public StandIn {
 protected:
  static void check(std::initializer_list<Case> cases) {
    for (const auto& [code, expected] : cases) {
      SCOPED_TRACE(code);
      const std::string text =
          ptx(std::string("mov.pred %p, 0; mov.b16 %h, 0; mov.b32 %r, 0; mov.b64 %d, 0;\n") + code +
              "; @%p mov.b32 %r, 1; st.global.b64 [%out], %d; st.global.b32 [%out+8], %r;"
              "st.global.b16 [%out+16], %h;");
      const auto words = run(load(text), std::vector<uint64_t>(3));
      EXPECT_EQ(words[0] | words[1] | words[2], expected);
    }
  }
};

TEST_F(Instructions, IntegerArithmetic) {
  check({{"mul.wide.s32 %d, -2, 3", 0xfffffffffffffffa},
         {"mul.wide.u32 %d, -1, -1", 0xfffffffe00000001},
         {"mul.hi.u32 %r, 0x80000000, 6", 3},
         {"mul.hi.s32 %r, 0x80000000, 6", 0xfffffffd},
         {"mul.hi.u64 %d, -1, -1", 0xfffffffffffffffe},
         {"mul.hi.s64 %d, -1, 5", ~uint64_t{0}},
         {"mad.lo.s16 %h, 300, 300, 1", 90001 - 65536},
         {"mul24.lo.s32 %r, 0xffffff, 2", 0xfffffffe},
         {"div.s32 %r, -7, 2", 0xfffffffd},
         {"rem.s32 %r, -7, 2", 0xffffffff},
         {"div.u32 %r, -7, 2", 0x7ffffffc},
         {"div.s64 %d, 0x8000000000000000, -1", 0x8000000000000000},
         {"min.s16 %h, -1, 1", 0xffff},
         {"min.u16 %h, -1, 1", 1},
         {"abs.s32 %r, -5", 5},
         {"add.sat.s32 %r, 0x7fffffff, 1", 0x7fffffff},
         {"add.s16x2 %r, 0x0001ffff, 0x00010001", 0x00020000},
         {"add.cc.u32 %t, -1, 1; addc.cc.u32 %t, -1, 0; addc.u32 %r, 5, 0", 6},
         {"sub.cc.u32 %t, 0, 1; subc.cc.u32 %t, 0, 0; subc.u32 %r, 5, 0", 4},
         {"sub.cc.u32 %t, 1, 1; addc.u32 %r, 0, 0", 1},
         {"mad.lo.cc.u32 %t, -1, -1, -1; madc.hi.u32 %r, -1, -1, 0", 0xffffffff}});
}

TEST_F(Instructions, Bits) {
  check({{"shl.b32 %r, 1, 32", 0},
         {"shr.s32 %r, -8, 100", 0xffffffff},
         {"shr.u16 %h, -8, 1", 0x7ffc},
         {"shf.l.wrap.b32 %r, 0x80000000, 1, 33", 3},
         {"shf.r.clamp.b32 %r, 7, 9, 40", 9},
         {"prmt.b32 %r, 0x33221180, 0x77665544, 0x8714", 0xff771144},
         {"dp4a.s32.s32 %r, 0x80ff027f, 0x80030481, 5", 16384 - 3 + 8 - 16129 + 5},
         {"dp4a.u32.s32 %r, 0xff, 0xfe, 0x80000000", 0x80000000 - 510},
         {"dp2a.lo.u32.u32 %r, 0xffff0002, 0x0102ff03, 5", 2 * 3 + 65535 * 255 + 5},
         {"dp2a.hi.s32.s32 %r, 0x8000fffd, 0x80070102, 5", -3 * 7 + 32768 * 128 + 5},
         {"bfe.s32 %r, 0x0a50, 8, 4", 0xfffffffa},
         {"bfe.u32 %r, 0xf0000000, 28, 8", 15},
         {"bfi.b32 %r, 0xab, 0x11111111, 8, 4", 0x11111b11},
         {"lop3.b32 %r, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
         {"popc.b32 %r, -1", 32},
         {"clz.b32 %r, 0", 32},
         {"clz.b64 %r, 5", 61},
         {"brev.b32 %r, 6", 0x60000000},
         {"bfind.s32 %r, -5", 2},
         {"bfind.shiftamt.u32 %r, 1", 31},
         {"bfind.u32 %r, 0", 0xffffffff},
         {"bmsk.clamp.b32 %r, 4, 8", 0xff0},
         {"mov.b64 %d, {1, 2}", 0x200000001},
         {"mov.b32 {_, %h}, 0x12345678", 0x1234}});
}

TEST_F(Instructions, Comparisons) {
  check({{"setp.lt.s32 %p, -1, 0", 1},
         {"setp.lo.u32 %p, -1, 0", 0},
         {"setp.ne.f32 %p, 0f7FC00000, 0f00000000", 0},
         {"setp.neu.f32 %p, 0f7FC00000, 0f00000000", 1},
         {"setp.eq.f64 %p, 0d8000000000000000, 0.0", 1},
         {"setp.nan.f64 %p, 0d7FF8000000000000, 0.0", 1},
         {"setp.eq.u32 %q|%p, 1, 2", 1},
         {"mov.pred %q, 1; setp.eq.and.u32 %p, 1, 1, !%q", 0},
         {"set.gt.u32.f32 %r, 0f40000000, 0f3F800000", 0xffffffff},
         {"testp.subnormal.f32 %p, 0f00000001", 1},
         {"mov.pred %q, 0; selp.b32 %r, 3, 4, %q", 4}});
}

TEST_F(Instructions, FloatsInEveryRoundingMode) {
  check({{"add.rn.f32 %r, 0f3F800000, 0f33800000", 0x3f800000},
         {"add.rp.f32 %r, 0f3F800000, 0f33800000", 0x3f800001},
         {"sub.rz.f32 %r, 0f3F800000, 0f00000001", 0x3f7fffff},
         {"sub.rm.f32 %r, 0f3F800000, 0f3F800000", 0x80000000},
         {"mul.rz.f32 %r, 0f7F000000, 0f7F000000", 0x7f7fffff},
         {"mul.rn.ftz.f32 %r, 0f00800000, 0f3F000000", 0},
         {"fma.rn.f32 %r, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
         {"div.rn.f32 %r, 0f3F800000, 0f40400000", 0x3eaaaaab},
         {"div.rz.f32 %r, 0f3F800000, 0f40400000", 0x3eaaaaaa},
         {"rcp.rp.f64 %d, 3.0", 0x3fd5555555555556},
         {"sqrt.rm.f64 %d, 2.0", 0x3ff6a09e667f3bcc},
         {"sqrt.rn.f32 %r, 0fBF800000", 0x7fffffff},
         {"add.sat.f32 %r, 0f7FC00000, 0f3F800000", 0},
         {"min.f32 %r, 0f00000000, 0f80000000", 0x80000000},
         {"max.f32 %r, 0f3F800000, 0f7FC00000", 0x3f800000},
         {"max.NaN.f32 %r, 0f3F800000, 0f7FC00000", 0x7fffffff},
         {"copysign.f32 %r, 0f80000000, 0f3F800000", 0xbf800000},
         {"mov.b32 %r, 0x3c004000; add.f16x2 %r, %r, %r", 0x40004400},
         // 1.5 * (1 + 2^-7) is a tie, which the least addend breaks.
         {"{ .reg .b16 a, b, c; mov.b16 a, 0x3fc0; mov.b16 b, 0x3f81; mov.b16 c, 0x8001; fma.rn.bf16 %h, a, b, c; }",
          0x3fc1}});
}

TEST_F(Instructions, Conversions) {
  check({{"cvt.rn.f16.f32 %h, 0f477FEFFF", 0x7bff},
         {"cvt.rn.f16.f32 %h, 0f477FF000", 0x7c00},
         {"cvt.rz.f16.f32 %h, 0f7F000000", 0x7bff},
         {"cvt.rn.f16.f32 %h, 0f33000000", 0},
         {"cvt.rp.f16.f32 %h, 0f00000001", 1},
         {"cvt.rn.f16.f64 %h, 0d3FF0020000000001", 0x3c01},
         {"cvt.rn.bf16.f32 %h, 0f3F818000", 0x3f82},
         {"cvt.rn.bf16.f32 %h, 0fFFC00000", 0x7fff},
         {"cvt.rn.f16x2.f32 %r, 0f3F800000, 0f40000000", 0x3c004000},
         {"cvt.rn.bf16x2.f32 %r, 0f3F800000, 0f40000000", 0x3f804000},
         {"cvt.rn.f32.u64 %r, 0x8000008000000001", 0x5f000001},
         {"cvt.rz.f32.u32 %r, -1", 0x4f7fffff},
         {"cvt.rm.f64.s64 %d, -9007199254740993", 0xc340000000000001},
         {"cvt.rni.s32.f32 %r, 0f40200000", 2},
         {"cvt.rmi.f32.f32 %r, 0fBF000000", 0xbf800000},
         {"cvt.rzi.s32.f32 %r, 0f7F000000", 0x7fffffff},
         {"cvt.rzi.u32.f32 %r, 0fC0000000", 0},
         {"cvt.rzi.s32.f32 %r, 0f7FC00000", 0},
         {"cvt.rzi.s64.f32 %d, 0f7FC00000", 0x8000000000000000},
         {"cvt.sat.f32.f32 %r, 0f40000000", 0x3f800000},
         {"cvt.s32.s8 %r, 0x80", 0xffffff80},
         {"cvt.u64.u32 %d, -1", 0xffffffff},
         {"cvt.sat.s8.s32 %r, -1000", 0xffffff80},
         {"st.global.u8 [%out], 0x80; ld.global.s8 %r, [%out]", 0xffffff80}});
}

TEST_F(Instructions, IgnoreAndKeepTheCallersRoundingMode) {
  std::fesetround(FE_UPWARD);
  check({{"add.rn.f32 %r, 0f3F800000, 0f33800000", 0x3f800000}});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Instructions, BranchTablesAndScopes) {
  const auto words = run(load(ptx(R"(
      table: .branchtargets zero, one;
      and.b32 %r, %t, 1; brx.idx %r, table;
      zero: { .reg .b32 %r; mov.b32 %r, 99; bra over; over: } add.u32 %r, %r, 10; bra join;
      one: { bra over; mov.b32 %r, 99; over: } add.u32 %r, %r, 20;
      join: mad.wide.u32 %d, %t, 4, %out; st.u32 [%d], %r;)")),
                         std::vector<int>(4), 4);
  EXPECT_EQ(words, (std::vector{10, 21, 10, 21}));
}

using Kernels = StandIn;

// The first is Random123's known answer for a zero key and counter; the rest are in tests/data/vectors.txt.
TEST_F(Kernels, CurandGivesItsKnownValues) {
  const CUfunction kernel = load(compile(R"(
      #include <curand_kernel.h>
      extern "C" __global__ void k(uint4* out) {
        curandStatePhilox4_32_10_t state;
        curand_init(threadIdx.x ? 42 : 0, threadIdx.x / 2, 0, &state);
        out[threadIdx.x] = curand4(&state);
      })"));
  auto words = run(kernel, std::vector<uint32_t>(12), 3);
  words.resize(10);
  EXPECT_EQ(words, (std::vector<uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8, 2632642643, 2012563771,
                                          314527917, 1463989207, 43202409, 542238995}));
}

TEST_F(Kernels, DivergentLoopsCallsAndABlockReduction) {
  const std::string source = R"(
      __constant__ int weights[3] = {1, 10, 100};
      __device__ __noinline__ int steps(int n, int* peaks) {
        int count = 0;
        for (; n != 1; ++count) peaks[count % 5] = n = n % 2 ? 3 * n + 1 : n / 2;
        return count;
      }
      extern "C" __global__ __launch_bounds__(96) void k(int* values) {
        extern __shared__ int partial[];
        int peaks[5] = {}, *mine = values + blockIdx.x * blockDim.x + threadIdx.x;
        int sum = steps(*mine, peaks) * weights[threadIdx.x % 3];
        sum += peaks[*mine % 5] + __popc(__ballot_sync(~0u, *mine % 4 == 0));
        for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
        __syncthreads();
        *mine = partial[0] + partial[1] + partial[2];
      })";
  std::vector<int> values(5 * 96), sums(5), expected;
  std::iota(values.begin(), values.end(), 1);
  for (const int value : values) {
    int count = 0, peaks[5] = {};
    for (int n = value; n != 1; ++count) peaks[count % 5] = n = n % 2 ? 3 * n + 1 : n / 2;
    sums[(value - 1) / 96] += count * std::array{1, 10, 100}[(value - 1) % 3] + peaks[value % 5] + 8;
  }
  for (const int sum : sums) expected.insert(expected.end(), 96, sum);
  for (const char* architecture : {"-arch=compute_75", "-arch=compute_90"}) {
    EXPECT_EQ(run(load(compile(source, architecture)), values, 96, 5, 12), expected);
  }
}

TEST_F(Kernels, ShufflesKeepToTheirSegments) {
  const CUfunction kernel = load(compile(R"(
      extern "C" __global__ void k(int4* out) {
        __shared__ int box[32];
        const int t = threadIdx.x;
        box[t] = t;
        __syncwarp();
        out[t] = {__shfl_up_sync(~0u, t, 3, 8), __shfl_down_sync(~0u, t, 3, 8), __shfl_sync(~0u, t, 2, 8), box[t ^ 1]};
      })"));
  std::vector<int> expected;
  for (int t = 0; t < 32; ++t) {
    expected.insert(expected.end(), {t % 8 < 3 ? t : t - 3, t % 8 > 4 ? t : t + 3, t / 8 * 8 + 2, t ^ 1});
  }
  EXPECT_EQ(run(kernel, std::vector<int>(128), 32), expected);
}

// NVIDIA's math library uses a wide range of instructions, and each function here is within 2 ulp by its manual.
TEST_F(Kernels, TheMathLibraryIsAsAccurateAsDocumented) {
  const CUfunction kernel = load(compile(R"(
      extern "C" __global__ void k(double* values) {
        double* v = values + 8 * threadIdx.x;
        const double x = v[0];
        v[0] = sin(x * 1e12), v[1] = exp(x), v[2] = log(x), v[3] = pow(x, 1.7), v[4] = erf(x);
        v[5] = sinf(float(x) * 1e9f), v[6] = expf(x), v[7] = tanhf(x);
      })"));
  std::vector<double> values(8 * 64);
  for (int i = 0; i < 64; ++i) values[8 * i] = (i + 1) * 0.109375;
  const auto results = run(kernel, values, 64);
  for (int i = 0; i < 64; ++i) {
    const double x = values[8 * i], large = static_cast<float>(x) * 1e9f;
    const double expected[] = {std::sin(x * 1e12), std::exp(x),     std::log(x), std::pow(x, 1.7),
                               std::erf(x),        std::sin(large), std::exp(x), std::tanh(x)};
    for (int j = 0; j < 8; ++j) {
      EXPECT_NEAR(results[8 * i + j], expected[j], 3 * std::abs(expected[j]) * (j < 5 ? 0x1p-52 : 0x1p-23)) << j;
    }
  }
}

TEST_F(Kernels, HalfPrecisionIntrinsicsAndWideIntegers) {
  const std::string source = R"(
      #include <cuda_bf16.h>
      #include <cuda_fp16.h>
      extern "C" __global__ void k(float* v) {
        const __half2 h = __floats2half2_rn(v[0], v[1]);
        const __nv_bfloat162 b = __floats2bfloat162_rn(v[0], v[1]);
        const unsigned __int128 wide = (unsigned __int128)(long long)v[1] << 70 | 5;
        v[2] = __high2float(__hfma2(h, h, __hneg2(__lowhigh2highlow(h))));
        v[3] = __low2float(__hmax2(__hsub2(b, __hmul2(b, b)), __habs2(b)));
        v[4] = __half2float(__low2half(__hlt2(h, __lowhigh2highlow(h)))) + __half2int_rd(__low2half(h));
        v[5] = __bfloat162float(__hdiv(b.x, b.y)) + __half2float(hsqrt(h.y));
        v[6] = (unsigned long long)(wide * wide % (wide - 3));  // (10 * 2^72 + 25) % (2^72 + 2)
      })";
  for (const char* architecture : {"-arch=compute_75", "-arch=compute_90"}) {
    EXPECT_EQ(run(load(compile(source, architecture)), std::vector{-1.5f, 4.f, 0.f, 0.f, 0.f, 0.f, 0.f}),
              (std::vector{-1.5f, 4.f, 17.5f, 1.5f, -1.f, 1.625f, 5.f}));
  }
}

TEST_F(Kernels, RoundingAgreesWithTheHostOnRandomBits) {
  const CUfunction kernel = load(ptx(R"(
      mov.u32 %r, %ctaid.x; mad.lo.u32 %t, %r, 256, %t; mad.wide.u32 %out, %t, 16, %out;
      ld.global.b64 %d, [%out];
      cvt.rn.f32.f64 %r, %d; st.global.b32 [%out+8], %r;
      cvt.rn.f32.s64 %r, %d; st.global.b32 [%out+12], %r;)"));
  std::mt19937_64 random(1);
  std::vector<uint64_t> words(2 * 256 * 64);
  for (uint64_t& word : words) {
    const uint64_t exponent = 860 + random() % 300, zeros = random() % 52;
    word = (random() & 0x800fffffffffffff) >> zeros << zeros | exponent << 52;
  }
  const auto results = run(kernel, words, 256, 64);
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::array expected{static_cast<float>(std::bit_cast<double>(words[i])),
                              static_cast<float>(static_cast<int64_t>(words[i]))};
    ASSERT_EQ(results[i + 1], std::bit_cast<uint64_t>(expected)) << words[i];
  }
}

TEST_F(Kernels, EveryHalfSurvivesARoundTrip) {
  const CUfunction kernel = load(ptx(R"(
      mov.u32 %r, %ctaid.x; mad.lo.u32 %t, %r, 256, %t; mad.wide.u32 %out, %t, 2, %out;
      ld.global.b16 %h, [%out]; cvt.f32.f16 %r, %h; cvt.rn.f16.f32 %h, %r; st.global.b16 [%out], %h;)"));
  std::vector<uint16_t> halves(65536);
  std::iota(halves.begin(), halves.end(), 0);
  const auto results = run(kernel, halves, 256, 256);
  for (const uint16_t half : halves) ASSERT_EQ(results[half], (half & 0x7fff) > 0x7c00 ? 0x7fff : half);
}

}  // namespace
