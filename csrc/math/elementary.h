// Every elementary function, written once for the interpreter and the kernels. docs/accuracy.md has their errors.
#pragma once

#include "math/error_function.h"
#include "math/exponential.h"
#include "math/logarithm.h"
#include "math/power.h"
#include "math/remainder.h"
#include "math/trigonometric.h"
