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
  /// erfinv(y) / y, where x + 2.5 = -log(1 - y^2), on [-2.5, 2.5]; weighted error 7.9e-08.
  static constexpr std::array<float, 10> kErfinv = {
      0x1.805c5ep+0f, 0x1.f91e8ap-3f, -0x1.11c4ecp-8f, -0x1.486616p-10f, 0x1.c9e6c8p-13f, -0x1.4d15a4p-18f,
      -0x1.d0c19cp-19f, 0x1.f48becp-22f, 0x1.8f2208p-26f, -0x1.2e0ecp-27f};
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
  /// log2(erfc(x)) / x on [0, 6]; weighted error 2.4e-16.
  static constexpr std::array<double, 22> kErf = {
      -0x1.a0be83d8d032cp+0, -0x1.d63ed74995c33p-1, -0x1.2fa7eecaf6286p-3, 0x1.c4242ce28aff1p-6,
      0x1.3c7762fe3e283p-12, -0x1.40bfc1a4d95afp-9, 0x1.be6558fa870aep-11, -0x1.3af6a5a6acea8p-15,
      -0x1.8402820deb414p-14, 0x1.5f3dcba7777c7p-15, -0x1.cdc952f1acd7ep-19, -0x1.8345217b39882p-18,
      0x1.0e2796efabe63p-18, -0x1.a591b0ffae11dp-20, 0x1.c85a828d97958p-22, -0x1.60f024aede19dp-24,
      0x1.73f9a9a5b5ab9p-27, -0x1.b4c28779c5c5dp-31, -0x1.dc8113c532c36p-38, 0x1.1af05a5f43113p-37,
      -0x1.a933eceba122cp-41, 0x1.c9d6203ee63b7p-46};
  /// erfinv(y) / y, where x + 2.5 = -log(1 - y^2), on [-2.5, 2.5]; weighted error 7.7e-17.
  static constexpr std::array<double, 22> kErfinv = {
      0x1.805c5cfcedef5p+0, 0x1.f91e8993f0d17p-3, -0x1.11c3c302dfb3cp-8, -0x1.4863cdfb62688p-10,
      0x1.c9b437ed03a02p-13, -0x1.4f47fe6fa378dp-18, -0x1.ca9227b239b95p-19, 0x1.01037e0dcb466p-21,
      0x1.ccff5435bb0dcp-27, -0x1.752fd117c1dbbp-27, 0x1.f2cd24499500ap-31, 0x1.07038e4936c78p-33,
      -0x1.11a08969b340fp-35, 0x1.00c769a8e6234p-40, 0x1.2e624fb36c5f1p-41, -0x1.577e92a992d1ep-44,
      -0x1.c9285e787f102p-49, 0x1.13fe689593p-49, -0x1.d53dba80e4816p-54, -0x1.0380df17df0f8p-55,
      0x1.785169935db78p-59, 0x1.efb74dea106ffp-63};
  /// erfinv(y) / y, where (x + 4)^2 = -log(1 - y^2), on [-1.764, 2.004]; weighted error 1.9e-16.
  static constexpr std::array<double, 33> kErfinvTail = {
      0x1.eb7e0914cbf1bp+1, 0x1.026e265c38c4p+0, 0x1.4a42eb3d8bfb1p-10, -0x1.c79a1b11be09ap-11, 0x1.508bb6b099d25p-12,
      -0x1.ee5c5aee874dfp-14, 0x1.d3090b54fade5p-15, -0x1.110ad83f28911p-15, 0x1.394402415e129p-16,
      -0x1.29f34741465b4p-17, 0x1.94a588bd56088p-19, -0x1.be776988b5659p-22, -0x1.271f09823fd98p-22,
      0x1.00bb91bfc15aap-22, -0x1.91e24c28e9257p-24, 0x1.010c2033c047fp-26, 0x1.76309ce47b1d8p-28,
      -0x1.410b336075e36p-28, 0x1.aba564ebc7d03p-30, -0x1.5db4b2f9e6aa3p-33, -0x1.f6c94a739193ap-34,
      0x1.0d6dee9d2dd56p-34, -0x1.c30f002b08cc9p-38, -0x1.43495db5c38b8p-39, -0x1.758f7bb8d971dp-40,
      0x1.e062447b65a2dp-41, 0x1.8c26be9ae59d7p-42, -0x1.288ac8d39ba38p-42, -0x1.6899dbcbfa461p-50,
      0x1.ee8c72b1e4dd6p-46, -0x1.f38c43b21d84dp-49, -0x1.21ed4d41d643fp-50, 0x1.c5576cf80791fp-53};
};

// clang-format on

}  // namespace norn::random
