// NumPy's .npy format. bf16 has no type code there, and is written as uint16.
#pragma once

#include <norn/tensor.h>

#include <iosfwd>

namespace norn::cli {

/// Reads format versions 1 to 3, in either byte order and either axis order, into a row-major CPU tensor. A file of
/// uint16 gives bf16 if `as_bf16`, and one of two raw bytes an element always does. The elements are held once, and
/// the memory in use grows with the bytes that arrive, not with what the header claims.
Tensor read_npy(std::istream& stream, bool as_bf16 = false);
/// The view of what `read_npy` would give, with a null pointer. Reads the header alone.
TensorView describe_npy(std::istream& stream, bool as_bf16 = false);

/// What comes before the elements of a row-major array.
std::string npy_header(DType dtype, Extents shape);

}  // namespace norn::cli
