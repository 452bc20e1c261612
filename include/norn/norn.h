// The whole C++ API.
#pragma once

#include <norn/custom.h>
#include <norn/fusion.h>
#include <norn/generator.h>
#include <norn/ops.h>
#include <norn/program.h>
#include <norn/random.h>
#include <norn/tensor.h>
#include <norn/types.h>
