#include "product_loop.hpp"

namespace deploy {
namespace {

struct Floats {
    using Sum = Vector;

    // A whole panel's sums fill three quarters of the registers. Past 8 rows, their addresses
    // spill.
    static constexpr int most_rows(int vectors) { return 2 * vectors <= kPanelVectors ? 8 : 6; }

    INLINE static Sum start(const Product& product, int vector) {
        return load(product.biases + vector * kLanes);
    }
    INLINE static void add(Sum& sum, Vector left, Vector right) { sum += left * right; }

    template <int Height, int Width>
    INLINE static void finish(Sum (&sums)[Height][Width], const Product& product, Index first) {
        write(sums, product.target, first);
    }
};

}  // namespace

void multiply_panel(const Rows& rows, const float* panel, const float* biases, const Target& target,
                    Upcoming& upcoming) {
    multiply_panel_in<Floats>({rows, panel, biases, nullptr, target, upcoming});
}

void multiply(const Rows& rows, const float* matrix, const Target& target, Upcoming next_rows) {
    multiply_in<Floats>(rows, matrix + padded(target.columns), matrix, target, next_rows);
}

}  // namespace deploy
