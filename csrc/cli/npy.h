// NumPy's .npy format. bf16 and the 8-bit floats have no type code there, and are written as unsigned integers.
#pragma once

#include <norn/tensor.h>

#include <iosfwd>
#include <optional>

namespace norn::cli {

/// Reads format versions 1 to 3, in either byte order and either axis order, into a row-major CPU tensor. It has the
/// type `wanted` if the file has the type that that is written as. The elements are held once, and the memory in use
/// grows with the bytes that arrive, not with what the header claims.
Tensor read_npy(std::istream& stream, std::optional<DType> wanted = {});
/// The view of what `read_npy` would give, with a null pointer. Reads the header alone.
TensorView describe_npy(std::istream& stream, std::optional<DType> wanted = {});

/// What comes before the elements of a row-major array.
std::string npy_header(DType dtype, Extents shape);

}  // namespace norn::cli
