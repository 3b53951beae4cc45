// The matrix product under every dense convolution.
#pragma once

#include "target.hpp"

namespace deploy {

// The left side. Each row is `runs` runs of `depth` values, as a window's rows lie in a picture.
struct Rows {
    const float* values;
    Index stride, count, depth;
    Index runs = 1, run_stride = 0;
};

// Values that are needed next. A product fetches some of them while it multiplies.
struct Upcoming {
    const float* values = nullptr;
    Index count = 0;
};

// target = biases + rows · panel, for a target no wider than a panel.
void multiply_panel(const Rows& rows, const float* panel, const float* biases, const Target& target,
                    Upcoming& upcoming);

// target = biases + rows · weights. `next_rows` are those that the caller will read next.
void multiply(const Rows& rows, const float* matrix, const Target& target, Upcoming next_rows = {});

}  // namespace deploy
