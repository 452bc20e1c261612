// The frozen polynomials of the draws, lowest order first. Written by tools/coefficients.py.
#pragma once

#include <array>
#include <cstdint>

namespace norn::random {

template <class T>
struct Coefficients;

// clang-format off
template <>
struct Coefficients<float> {
  /// log1p(x) / x on [-0.2929, 0.4142]; weighted error 1.8e-07.
  static constexpr std::array<float, 8> kLog1p = {
      0x1p+0f, -0x1.00006cp-1f, 0x1.5558f4p-2f, -0x1.ff6928p-3f, 0x1.97b168p-3f, -0x1.612426p-3f, 0x1.4b6058p-3f,
      -0x1.9cf944p-4f};
  /// sin(pi y) / y, where x = y^2, on [0, 0.25]; weighted error 4.2e-08.
  static constexpr std::array<float, 5> kSinPi = {
      0x1.921fb6p+1f, -0x1.4abbc2p+2f, 0x1.4668bp+1f, -0x1.324cccp-1f, 0x1.3daff4p-4f};
  /// cos(pi y), where x = y^2, on [0, 0.25]; weighted error 7.8e-08.
  static constexpr std::array<float, 5> kCosPi = {
      0x1p+0f, -0x1.3bd3bp+2f, 0x1.03bdaap+2f, -0x1.550418p+0f, 0x1.c2b982p-3f};
  /// (2^x - 1) / x on [-0.5, 0.5]; weighted error 2.1e-08.
  static constexpr std::array<float, 6> kExp2m1 = {
      0x1.62e43p-1f, 0x1.ebfbdep-3f, 0x1.c6af6ep-5f, 0x1.3b2bap-7f, 0x1.5f07b4p-10f, 0x1.4309p-13f};
  /// log2(erfc(x)) / x on [0, 4]; weighted error 8.8e-09.
  static constexpr std::array<float, 9> kErf = {
      -0x1.a0be84p+0f, -0x1.d63ebcp-1f, -0x1.2fad76p-3f, 0x1.c4f586p-6f, 0x1.a0e52ep-13f, -0x1.362ab2p-9f,
      0x1.d1d5fap-11f, -0x1.53874ap-13f, 0x1.9f0a3ap-17f};
  /// erfinv(y) / y, where x + 2.5 = -log(1 - y^2), on [-2.5, 2.5]; weighted error 4.9e-08.
  static constexpr std::array<float, 11> kErfinv = {
      0x1.805c5ep+0f, 0x1.f91e8cp-3f, -0x1.11c42p-8f, -0x1.486646p-10f, 0x1.c9c59ap-13f, -0x1.4cfd04p-18f,
      -0x1.ccfc74p-19f, 0x1.f43f7ep-22f, 0x1.35e278p-26f, -0x1.2d6eap-27f, 0x1.70e6d2p-32f};
  /// erfinv(y) / y, where (x + 3)^2 = -log(1 - y^2), on [-0.7639, 0.9928]; weighted error 2.0e-08.
  static constexpr std::array<float, 10> kErfinvTail = {
      0x1.6a9efcp+1f, 0x1.006dc8p+0f, 0x1.35844cp-7f, -0x1.f4aad4p-8f, 0x1.747072p-8f, -0x1.d60ab4p-9f,
      0x1.884a82p-10f, -0x1.484614p-14f, -0x1.4ec94ep-12f, 0x1.10bed4p-13f};
};

template <>
struct Coefficients<double> {
  /// log1p(x) / x on [-0.2929, 0.4142]; weighted error 5.8e-17.
  static constexpr std::array<double, 20> kLog1p = {
      0x1p+0, -0x1.ffffffffffffbp-2, 0x1.55555555551a6p-2, -0x1.00000000008b3p-2, 0x1.9999999a32cd7p-3,
      -0x1.55555555324a9p-3, 0x1.249248e05a698p-3, -0x1.ffffff8af388fp-4, 0x1.c71c8f0e35f27p-4, -0x1.9999ca6e6833fp-4,
      0x1.7459acbca925ep-4, -0x1.554d23e2524f5p-4, 0x1.3b4c5862fe59ap-4, -0x1.2548c877bf1f5p-4, 0x1.0f389afcdcae5p-4,
      -0x1.eee367be97f1dp-5, 0x1.e959c74ee997cp-5, -0x1.15ff869b100c1p-4, 0x1.031414f643293p-4, -0x1.cfade58422f24p-6};
  /// sin(pi y) / y, where x = y^2, on [0, 0.25]; weighted error 4.0e-17.
  static constexpr std::array<double, 9> kSinPi = {
      0x1.921fb54442d18p+1, -0x1.4abbce625be52p+2, 0x1.466bc6775aa6ep+1, -0x1.32d2cce627542p-1, 0x1.507834851909bp-4,
      -0x1.e3074ddd1bfb2p-8, 0x1.e8f35e9cf49cdp-12, -0x1.6f7976fdf3311p-16, 0x1.9d1b84e7ff83fp-21};
  /// cos(pi y), where x = y^2, on [0, 0.25]; weighted error 1.1e-16.
  static constexpr std::array<double, 9> kCosPi = {
      0x1p+0, -0x1.3bd3cc9be45dcp+2, 0x1.03c1f081b59c8p+2, -0x1.55d3c7e3c115fp+0, 0x1.e1f50681caebbp-3,
      -0x1.a6d1efeb4ef23p-6, 0x1.f9d25db6d9b64p-10, -0x1.b696d40409cc7p-14, 0x1.168d585543882p-18};
  /// (2^x - 1) / x on [-0.5, 0.5]; weighted error 5.4e-17.
  static constexpr std::array<double, 11> kExp2m1 = {
      0x1.62e42fefa39efp-1, 0x1.ebfbdff82c598p-3, 0x1.c6b08d704a08ep-5, 0x1.3b2ab6fba1e4p-7, 0x1.5d87fe78b2122p-10,
      0x1.4309130958f36p-13, 0x1.ffcbfc1ea20d5p-17, 0x1.62bfd4b49375cp-20, 0x1.b525a094b59e7p-24,
      0x1.e605d2b011107p-28, 0x1.e8cab74793318p-32};
  /// log2(erfc(x)) / x on [0, 6]; weighted error 7.9e-17.
  static constexpr std::array<double, 24> kErf = {
      -0x1.a0be83d8d032dp+0, -0x1.d63ed74995931p-1, -0x1.2fa7eecb22332p-3, 0x1.c4242d022c2e9p-6,
      0x1.3c7703d882c32p-12, -0x1.40bf6af2d6f7cp-9, 0x1.be5ed1b1c1853p-11, -0x1.3996194670297p-15,
      -0x1.85b42b11c4ec7p-14, 0x1.657e70746c33bp-15, -0x1.2d9b3ec2c2188p-18, -0x1.3586838ea8d5dp-18,
      0x1.95f2da38d016ep-19, -0x1.dbabfe1c33639p-21, 0x1.cbe114bc9e782p-25, 0x1.4e312341fa56bp-24,
      -0x1.76c221812c4f4p-25, 0x1.d7b535548c19fp-27, -0x1.9c1a466e33a18p-29, 0x1.043461cf69ae4p-31,
      -0x1.d616c1e2c5191p-35, 0x1.21871b4908256p-38, -0x1.b4c4150816e65p-43, 0x1.30b7e93688f7bp-48};
  /// erfinv(y) / y, where x + 2.5 = -log(1 - y^2), on [-2.5, 2.5]; weighted error 7.5e-17.
  static constexpr std::array<double, 23> kErfinv = {
      0x1.805c5cfcedef5p+0, 0x1.f91e8993f0d14p-3, -0x1.11c3c302dfe33p-8, -0x1.4863cdfb61709p-10,
      0x1.c9b437ed2a202p-13, -0x1.4f47fe72fdfc9p-18, -0x1.ca9227ca855a6p-19, 0x1.01037e3863212p-21,
      0x1.ccff739b117f6p-27, -0x1.752fda620f706p-27, 0x1.f2cbaa216ca95p-31, 0x1.0704c60cadcd4p-33,
      -0x1.1195751bf741fp-35, 0x1.009430c2d05d7p-40, 0x1.2d8d0ba82a65p-41, -0x1.56d48cc0ac434p-44,
      -0x1.9ffc3250e967ap-49, 0x1.114a7607f2af9p-49, -0x1.398a31c0de5cbp-53, -0x1.ee62220ee432p-56,
      0x1.6709c4603e7ffp-58, 0x1.8f9659f79cab9p-63, -0x1.3f66cce566b4ap-64};
  /// erfinv(y) / y, where (x + 4)^2 = -log(1 - y^2), on [-1.764, 2.004]; weighted error 1.6e-16.
  static constexpr std::array<double, 35> kErfinvTail = {
      0x1.eb7e0914cbf1bp+1, 0x1.026e265c38c4p+0, 0x1.4a42eb3d895d6p-10, -0x1.c79a1b11bc1c4p-11, 0x1.508bb6b1a6bp-12,
      -0x1.ee5c5aef2b72fp-14, 0x1.d3090affacedfp-15, -0x1.110ad837dce21p-15, 0x1.394405cf75183p-16,
      -0x1.29f347bc17e78p-17, 0x1.94a52ce4d1506p-19, -0x1.be77352dccaecp-22, -0x1.2718f16f25a95p-22,
      0x1.00bb0b1bb61aap-22, -0x1.92061fe7a934ap-24, 0x1.011b8c7f3c8c1p-26, 0x1.788b2484f9237p-28,
      -0x1.415b092a4f7a9p-28, 0x1.a46e62c654606p-30, -0x1.54820c2c73885p-33, -0x1.b5baf561a3059p-34,
      0x1.013f84fe6fa8fp-34, -0x1.b8dbc676b8dd8p-37, -0x1.13111b7a43cd4p-40, 0x1.1d62ca789be63p-41,
      0x1.c7ce36cbcfd08p-42, -0x1.369dce5ce2188p-45, -0x1.6260f54e2d9p-43, 0x1.da4a3ff9f1272p-45,
      0x1.887f6d3db2436p-47, -0x1.1b1612ef7179ep-47, 0x1.320d0d2705652p-51, 0x1.86aed3387851p-52,
      -0x1.27ed966a7dbbap-54, 0x1.37b78d953e37fp-59};
};

// clang-format on

}  // namespace norn::random
