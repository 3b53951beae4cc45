#include "target.hpp"

#include "activations.hpp"

namespace deploy {
namespace {

// `value(row, column, read)` gives a vector. `read` loads the lanes that the target has there.
template <class Value>
INLINE inline void fill(const Target& target, Index rows, Value value) {
    const Index columns = target.columns, whole = columns / kLanes * kLanes;
    const Lanes rest(columns - whole);
    for (Index row = 0; row < rows; ++row) {
        float* to = target.values + row * target.stride;
        for (Index column = 0; column < whole; column += kLanes) {
            store(to + column, value(row, column, [](const float* at) { return load(at); }));
        }
        if (whole < columns) {
            rest.store(to + whole,
                       value(row, whole, [&](const float* at) { return rest.load(at); }));
        }
    }
}

}  // namespace

void Target::fetch(Index rows) const {
    for (Index row = 0; row < rows; ++row) {
        for (Index at = row * stride; at < row * stride + columns; at += kLineFloats) {
            prefetch(values + at);
            if (residual) prefetch(residual + at);
        }
    }
}

void Target::finish(float* sums, Index sums_stride, Index rows) const {
    const auto sum = [&](Index row, Index column) { return sums + row * sums_stride + column; };
    const auto activate_sums = [&](const Activation& costly) {
        if (sums_stride == padded(columns)) return activate(costly, sums, rows * sums_stride);
        for (Index row = 0; row < rows; ++row) activate(costly, sum(row, 0), padded(columns));
    };
    if (!is_cheap(activation)) activate_sums(activation);
    const bool is_last = after_residual.kind == Activation::Kind::none;
    const Target target = is_last ? *this : Target{sums, sums_stride, columns};
    with_cheap(activation, [&](auto first) {
        if (!residual)
            return fill(target, rows, [&](Index row, Index column, auto) {
                return first(load(sum(row, column)));
            });
        fill(target, rows, [&](Index row, Index column, auto read) {
            return first(load(sum(row, column))) + read(residual + row * stride + column);
        });
    });
    if (is_last) return;
    if (!is_cheap(after_residual)) activate_sums(after_residual);
    with_cheap(after_residual, [&](auto second) {
        fill(*this, rows,
             [&](Index row, Index column, auto) { return second(load(sum(row, column))); });
    });
}

}  // namespace deploy
