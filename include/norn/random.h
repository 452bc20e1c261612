// Keys and draws. docs/randomness.md defines every stream.
#pragma once

#include <norn/fusion.h>

#include <array>

namespace norn {

// Keys. A seed or an offset is an integer: a literal, a scalar, or a tensor, which gives a batch of keys.

/// A Philox4x32-10 key. The offset counts 32-bit words and is a multiple of 4.
NORN_API Key philox_key(Fusion& fusion, const Value& seed, const Value& offset = 0);
/// The key of `jax.random.key(seed)`.
NORN_API Key threefry_key(Fusion& fusion, const Value& seed);
/// The stream of `torch.rand` and `torch.randn` on a GPU that holds `threads` resident threads.
NORN_API Key torch_cuda_key(Fusion& fusion, const Value& seed, const Value& offset, const Dim& threads);
/// Takes the generator's next position, and gives its key.
NORN_API Key next_key(Fusion& fusion);
/// A new key for each integer in `data`.
NORN_API Key fold_in(const Key& key, const Value& data);
/// fold_in(key, j) for each j below `count`.
NORN_API std::vector<Key> split(const Key& key, int count = 2);
/// The key's two words on a new last axis: u64 for Philox, u32 for Threefry.
NORN_API Value key_data(const Key& key);
/// The key that `key_data` gave.
NORN_API Key wrap_key(const Value& data);

struct DrawOptions {
  /// Without one, the draw takes the generator's next position. C++ leaves the order of a call's arguments open, so
  /// give each keyless draw a statement of its own.
  Key key;
  /// Makes the draw the box at `origin` of a draw of shape `whole`.
  Dims whole;
  Dims origin;
};

// Draws. A batch of keys puts its axes before `shape`. Parameters broadcast to the result.
// `Key`, in fusion.h, has a short form of each, such as `uniform(f, {n}, key)`.

/// Uniform bits of an integer type.
NORN_API Value random_bits(Fusion& fusion, const Dims& shape, DType dtype = u32, const DrawOptions& options = {});
/// Uniform floats in [low, high).
NORN_API Value uniform(Fusion& fusion, const Dims& shape, DType dtype = f32, const Value& low = 0,
                       const Value& high = 1, const DrawOptions& options = {});
/// Normal floats.
NORN_API Value normal(Fusion& fusion, const Dims& shape, DType dtype = f32, const Value& mean = 0, const Value& std = 1,
                      const DrawOptions& options = {});
/// Standard normal floats strictly between `low` and `high`.
NORN_API Value truncated_normal(Fusion& fusion, const Dims& shape, const Value& low, const Value& high,
                                DType dtype = f32, const DrawOptions& options = {});
/// Exponential floats of rate 1.
NORN_API Value exponential(Fusion& fusion, const Dims& shape, DType dtype = f32, const DrawOptions& options = {});
/// Standard Gumbel floats.
NORN_API Value gumbel(Fusion& fusion, const Dims& shape, DType dtype = f32, const DrawOptions& options = {});
/// Bools that are true with probability p.
NORN_API Value bernoulli(Fusion& fusion, const Dims& shape, const Value& p, const DrawOptions& options = {});
/// Uniform integers in [low, high).
NORN_API Value randint(Fusion& fusion, const Dims& shape, const Value& low, const Value& high, DType dtype = i64,
                       const DrawOptions& options = {});
/// An index into the last axis, drawn with the probabilities softmax(logits).
NORN_API Value categorical(const Value& logits, const DrawOptions& options = {});
/// Zeroes each element with probability p, and scales the others by 1 / (1 - p).
NORN_API Value dropout(const Value& x, const Value& p, const DrawOptions& options = {});
/// Standard Laplace floats.
NORN_YIELDS NORN_API Value laplace(Fusion& fusion, const Dims& shape, DType dtype = f32,
                                   const DrawOptions& options = {});
/// Standard logistic floats.
NORN_YIELDS NORN_API Value logistic(Fusion& fusion, const Dims& shape, DType dtype = f32,
                                    const DrawOptions& options = {});
/// Standard Cauchy floats.
NORN_YIELDS NORN_API Value cauchy(Fusion& fusion, const Dims& shape, DType dtype = f32,
                                  const DrawOptions& options = {});
/// Gamma floats of scale 1.
NORN_YIELDS NORN_API Value gamma(Fusion& fusion, const Dims& shape, const Value& concentration, DType dtype = f32,
                                 const DrawOptions& options = {});
/// Beta floats.
NORN_YIELDS NORN_API Value beta(Fusion& fusion, const Dims& shape, const Value& a, const Value& b, DType dtype = f32,
                                const DrawOptions& options = {});
/// Chi-square floats with `df` degrees of freedom.
NORN_YIELDS NORN_API Value chi_square(Fusion& fusion, const Dims& shape, const Value& df, DType dtype = f32,
                                      const DrawOptions& options = {});
/// Floats of Student's t with `df` degrees of freedom.
NORN_YIELDS NORN_API Value student_t(Fusion& fusion, const Dims& shape, const Value& df, DType dtype = f32,
                                     const DrawOptions& options = {});
/// Poisson counts. Like the next two, they may have a float type.
NORN_YIELDS NORN_API Value poisson(Fusion& fusion, const Dims& shape, const Value& rate, DType dtype = i64,
                                   const DrawOptions& options = {});
/// The successes among `count` trials.
NORN_YIELDS NORN_API Value binomial(Fusion& fusion, const Dims& shape, const Value& count, const Value& p,
                                    DType dtype = i64, const DrawOptions& options = {});
/// The trials up to the first success, with that one.
NORN_YIELDS NORN_API Value geometric(Fusion& fusion, const Dims& shape, const Value& p, DType dtype = i64,
                                     const DrawOptions& options = {});
/// Shares that add up to 1 along the last axis.
NORN_YIELDS NORN_API Value dirichlet(const Value& concentration, DType dtype = f32, const DrawOptions& options = {});
/// The integers below n, in random order.
NORN_YIELDS NORN_API Value permutation(Fusion& fusion, const Dim& n, const DrawOptions& options = {});
/// `count` indices into the last axis, drawn in proportion to the weights.
NORN_YIELDS NORN_API Value choice(const Value& weights, const Dim& count, bool replace = true,
                                  const DrawOptions& options = {});
/// One of the two numbers of a float type that are next to x, so that the mean is x.
NORN_YIELDS NORN_API Value stochastic_cast(const Value& x, DType dtype, const DrawOptions& options = {});

/// A key outside any fusion. `philox_key` and `threefry_key` make the same key from its seed and offset.
class NORN_API HostKey {
 public:
  enum class Algorithm : std::uint8_t { philox, threefry };

  /// Refuses an offset that is not a multiple of 4.
  static HostKey philox(std::uint64_t seed, std::uint64_t offset = 0);
  static HostKey threefry(std::uint64_t seed) { return {Algorithm::threefry, seed, 0}; }

  HostKey fold_in(std::uint64_t data) const;
  std::vector<HostKey> split(std::size_t count = 2) const;

  Algorithm algorithm() const { return algorithm_; }
  std::uint64_t seed() const { return seed_; }
  std::uint64_t offset() const { return offset_; }
  /// The words that `key_data` gives.
  std::array<std::uint64_t, 2> data() const;
  bool operator==(const HostKey&) const = default;

 private:
  HostKey(Algorithm algorithm, std::uint64_t seed, std::uint64_t offset)
      : algorithm_(algorithm), seed_(seed), offset_(offset) {}
  Algorithm algorithm_;
  std::uint64_t seed_;
  std::uint64_t offset_;
};

/// How far a draw of `count` f32 or f64 elements from a `torch_cuda_key` advances PyTorch's offset.
NORN_API std::uint64_t torch_cuda_offset(std::int64_t count, DType dtype, std::int64_t threads);

}  // namespace norn
