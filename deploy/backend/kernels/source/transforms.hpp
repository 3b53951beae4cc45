// Winograd's three transforms along one axis: outputs = A · ((G · weights) ∘ (B · inputs)).
// The matrices are worked out by the compiler, so that their zeros and ones cost nothing.
#pragma once

#include "vector.hpp"

namespace deploy {

// By their number, from 4 on: the points that lose the fewest digits, of those that come in pairs.
// native_winograd.py prepares weights with the same.
constexpr double kPoints[][7] = {{0.5, -0.5, 1.25, -1.25},
                                 {0, 0.625, -0.625, 1.5, -1.5},
                                 {0.375, -0.375, 0.75, -0.75, 2, -2},
                                 {0, 0.5, -0.5, 1, -1, 2, -2}};

// With the one at infinity, there are `count`.
constexpr double point(int count, int i) { return kPoints[count - 5][i]; }

template <int Height, int Width>
struct Matrix {
    static constexpr int height = Height, width = Width;
    double at[Height][Width] = {};

    // Whether a row is the one before with every other sign turned, as points x and −x make it.
    constexpr bool mirrors(int row) const {
        if (row <= 0 || row >= Height) return false;
        for (int j = 0; j < Width; ++j) {
            if (at[row][j] != (j % 2 ? -at[row - 1][j] : at[row - 1][j])) return false;
        }
        return true;
    }
};

// A polynomial's values at the points, and at infinity, from its coefficients.
template <int Points, int Terms>
constexpr Matrix<Points, Terms> evaluation() {
    Matrix<Points, Terms> matrix;
    for (int i = 0; i < Points - 1; ++i) {
        double power = 1;
        for (int j = 0; j < Terms; ++j, power *= point(Points, i)) matrix.at[i][j] = power;
    }
    matrix.at[Points - 1][Terms - 1] = 1;
    return matrix;
}

// Each row holds the coefficients of one point's Lagrange polynomial.
template <int Points>
constexpr Matrix<Points, Points> interpolation() {
    Matrix<Points, Points> matrix;
    for (int i = 0; i < Points; ++i) {
        double* row = matrix.at[i];
        double scale = 1;
        row[0] = 1;
        for (int other = 0; other < Points - 1; ++other) {
            if (other == i) continue;
            for (int j = Points - 1; j >= 0; --j) {
                row[j] = (j ? row[j - 1] : 0) - row[j] * point(Points, other);
            }
            if (i < Points - 1) scale *= point(Points, i) - point(Points, other);
        }
        for (int j = 0; j < Points; ++j) row[j] /= scale;
    }
    return matrix;
}

// −0 is what adding leaves unchanged, so the compiler drops it.
INLINE inline Vector empty_sum() { return splat(-0.0f); }

// to = matrix · from. Mirrored rows share their sums over even and odd columns.
template <const auto& matrix>
INLINE inline void apply(const Vector* from, Vector* to) {
    unrolled<matrix.height>([&](auto i) INLINE {
        if constexpr (!matrix.mirrors(i)) {
            constexpr int row = i;
            constexpr bool is_pair = matrix.mirrors(row + 1);
            Vector sums[] = {empty_sum(), empty_sum()};
            unrolled<matrix.width>([&](auto j) INLINE {
                constexpr float factor = matrix.at[row][j];
                if constexpr (factor != 0) sums[is_pair && j % 2] += factor * from[j];
            });
            to[row] = sums[0] + sums[1];
            if constexpr (is_pair) to[row + 1] = sums[0] - sums[1];
        }
    });
}

// to = matrixᵀ · from. Mirrored rows share their inputs' sum and difference.
template <const auto& matrix>
INLINE inline void apply_transposed(const Vector* from, Vector* to) {
    UNROLLED_FOR (int j = 0; j < matrix.width; ++j) to[j] = empty_sum();
    unrolled<matrix.height>([&](auto i) INLINE {
        if constexpr (!matrix.mirrors(i)) {
            constexpr int row = i;
            Vector terms[] = {from[row], from[row]};
            if constexpr (matrix.mirrors(row + 1)) {
                terms[0] += from[row + 1];
                terms[1] -= from[row + 1];
            }
            unrolled<matrix.width>([&](auto j) INLINE {
                constexpr float factor = matrix.at[row][j];
                if constexpr (factor != 0) to[j] += factor * terms[j % 2];
            });
        }
    });
}

// `Tile` outputs come from `span` inputs by `span` products, with `kinds` different weights.
template <int Tile, int Stride>
struct Scheme;

template <int Tile>
struct Scheme<Tile, 1> {
    static constexpr int tile = Tile, span = Tile + 2, kinds = span;
    static constexpr auto a = evaluation<span, Tile>();
    static constexpr auto g = evaluation<span, 3>();
    static constexpr auto b = interpolation<span>();

    INLINE static void inputs(const Vector* from, Vector* to) { apply<b>(from, to); }
    INLINE static void weights(const Vector* from, Vector* to) { apply<g>(from, to); }
    INLINE static void outputs(const Vector* from, Vector* to) { apply_transposed<a>(from, to); }
};

// The even inputs meet the outer two weights, which is minimal filtering with two taps. The odd
// ones each meet the middle weight as they are, so they come last and share the last kind.
template <int Tile>
struct Scheme<Tile, 2> {
    static constexpr int tile = Tile, even = Tile + 1, span = even + Tile, kinds = even + 1;
    static constexpr auto a = evaluation<even, Tile>();
    static constexpr auto g = evaluation<even, 2>();
    static constexpr auto b = interpolation<even>();

    INLINE static void inputs(const Vector* from, Vector* to) {
        Vector evens[even];
        UNROLLED_FOR (int i = 0; i < even; ++i) evens[i] = from[2 * i];
        apply<b>(evens, to);
        UNROLLED_FOR (int i = 0; i < Tile; ++i) to[even + i] = from[2 * i + 1];
    }

    INLINE static void weights(const Vector* from, Vector* to) {
        const Vector outer[] = {from[0], from[2]};
        apply<g>(outer, to);
        to[even] = from[1];
    }

    INLINE static void outputs(const Vector* from, Vector* to) {
        apply_transposed<a>(from, to);
        UNROLLED_FOR (int i = 0; i < Tile; ++i) to[i] += from[even + i];
    }
};

// One of those transforms along both axes. `read` and `write` take a row and a column.
template <int From, int To, auto transform, class Read, class Write>
INLINE inline void along_both_axes(Read read, Write write) {
    using Value = decltype(read(0, 0));
    Value halfway[To][From];
    for (int column = 0; column < From; ++column) {
        Value from[From], to[To];
        UNROLLED_FOR (int row = 0; row < From; ++row) from[row] = read(row, column);
        transform(from, to);
        UNROLLED_FOR (int row = 0; row < To; ++row) halfway[row][column] = to[row];
    }
    for (int row = 0; row < To; ++row) {
        Value to[To];
        transform(halfway[row], to);
        UNROLLED_FOR (int column = 0; column < To; ++column) write(row, column, to[column]);
    }
}

}  // namespace deploy
