// The loop of a matrix product, over any arithmetic whose values or groups of them take 32 bits.
#pragma once

#include <algorithm>

#include "activations.hpp"
#include "product.hpp"

namespace deploy {

// Weights as few as these stay in the second-level cache from one call to the next.
constexpr Index kCachedFloats = 64 * 1024;

struct Product {
    Rows rows;
    const float *panel, *biases, *scales;  // only integers have scales
    const Target& target;
    Upcoming& upcoming;
};

// Calls `visit(row, vector)` for each of the sums.
template <int Height, int Width, class Visit>
INLINE inline void for_each(Visit visit) {
    UNROLLED_FOR (int i = 0; i < Height; ++i) {
        UNROLLED_FOR (int j = 0; j < Width; ++j) visit(i, j);
    }
}

template <int Height, int Width>
INLINE inline void write(Vector (&sums)[Height][Width], const Target& target, Index first) {
    const auto each = [](auto visit) INLINE { for_each<Height, Width>(visit); };
    if (!is_cheap(target.activation) || target.after_residual.kind != Activation::Kind::none) {
        alignas(Vector) float spilled[Height * Width * kLanes];
        each([&](int i, int j) INLINE { store(spilled + (i * Width + j) * kLanes, sums[i][j]); });
        return target.from(first).finish(spilled, Width * kLanes, Height);
    }
    with_cheap(target.activation, [&](auto activate) INLINE {
        each([&](int i, int j) INLINE { sums[i][j] = activate(sums[i][j]); });
    });
    const Index stride = target.stride, rest = target.columns - (Width - 1) * kLanes;
    const Lanes last(rest);
    if (target.residual) {
        const float* residual = target.residual + first * stride;
        each([&](int i, int j) INLINE {
            const float* at = residual + i * stride + j * kLanes;
            sums[i][j] += j < Width - 1 ? load(at) : last.load(at);
        });
    }
    float* to = target.values + first * stride;
    each([&](int i, int j) INLINE {
        float* at = to + i * stride + j * kLanes;
        if (j < Width - 1 || rest == kLanes) return store(at, sums[i][j]);
        last.store(at, sums[i][j]);
    });
}

// A line for each step of depth. With none left, it gives some that are at hand already.
INLINE inline const float* take_lines(Upcoming& upcoming, Index lines, const float* at_hand) {
    if (upcoming.count <= 0) return at_hand;
    const float* taken = upcoming.values;
    upcoming.count -= lines * kLineFloats;
    upcoming.values += lines * kLineFloats;
    return taken;
}

// `Height` rows by `Width` vectors of sums stay in registers over the whole depth.
template <class Arithmetic, int Height, int Width>
void multiply_groups(const Product& product, Index first, Index groups) {
    const auto [values, stride, count, depth, runs, run_stride] = product.rows;
    for (Index row = first; row < first + groups * Height; row += Height) {
        typename Arithmetic::Sum sums[Height][Width];
        for_each<Height, Width>([&](int i, int j)
                                    INLINE { sums[i][j] = Arithmetic::start(product, j); });
        const float* weights = product.panel;
        for (Index run = 0; run < runs; ++run) {
            const float* left = values + row * stride + run * run_stride;
            const float* ahead = take_lines(product.upcoming, depth, weights);
#pragma GCC unroll 2
            for (Index k = 0; k < depth; ++k, weights += Width * kLanes) {
                prefetch(ahead + k * kLineFloats);
                Vector right[Width];
                UNROLLED_FOR (int j = 0; j < Width; ++j) right[j] = load(weights + j * kLanes);
                UNROLLED_FOR (int i = 0; i < Height; ++i) {
                    const Vector factor = repeated(left + i * stride + k);
                    UNROLLED_FOR (int j = 0; j < Width; ++j)
                        Arithmetic::add(sums[i][j], factor, right[j]);
                }
            }
        }
        Arithmetic::finish(sums, product, row);
    }
}

template <class Arithmetic, int Width>
void multiply_groups(const Product& product, Index first, Index groups, Index height) {
    unrolled<Arithmetic::most_rows(Width)>([&](auto i) {
        if (groups && height == i + 1)
            multiply_groups<Arithmetic, i + 1, Width>(product, first, groups);
    });
}

// In groups of nearly equal height, since a last group of one row would run at half speed.
template <class Arithmetic, int Width>
void multiply_evenly(const Product& product) {
    const Index count = product.rows.count, groups = divide_up(count, Arithmetic::most_rows(Width));
    const Index height = count / groups, taller = count % groups;
    multiply_groups<Arithmetic, Width>(product, 0, taller, height + 1);
    multiply_groups<Arithmetic, Width>(product, taller * (height + 1), groups - taller, height);
}

template <class Arithmetic>
void multiply_panel_in(const Product& product) {
    unrolled<kPanelVectors>([&](auto i) {
        if (divide_up(product.target.columns, kLanes) == i + 1)
            multiply_evenly<Arithmetic, i + 1>(product);
    });
}

template <class Arithmetic>
void multiply_in(const Rows& rows, const float* panels, const float* biases, const Target& target,
                 Upcoming next_rows) {
    const Index depth = rows.runs * rows.depth, filters = padded(target.columns);
    for (Index filter = 0; filter < filters; filter += kPanel) {
        const Index next = std::min(filter + kPanel, filters);
        Upcoming next_panel{panels + next * depth, std::min(kPanel, filters - next) * depth};
        const bool are_cached = depth * filters <= kCachedFloats || next == filters;
        multiply_panel_in<Arithmetic>({rows, panels + filter * depth, biases + filter,
                                       biases + filters + filter, target.panel(filter),
                                       are_cached ? next_rows : next_panel});
    }
}

}  // namespace deploy
