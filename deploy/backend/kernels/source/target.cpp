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

void Target::finish(const float* sums, Index sums_stride, Index rows) const {
    with_any(activation, [&](auto activate) {
        if (!residual) {
            return fill(*this, rows, [&](Index row, Index column, auto) {
                return activate(load(sums + row * sums_stride + column));
            });
        }
        fill(*this, rows, [&](Index row, Index column, auto read) {
            return activate(load(sums + row * sums_stride + column)) +
                   read(residual + row * stride + column);
        });
    });
    if (after_residual.kind == Activation::Kind::none) return;
    with_any(after_residual, [&](auto activate) {
        fill(*this, rows, [&](Index row, Index column, auto read) {
            return activate(read(values + row * stride + column));
        });
    });
}

}  // namespace deploy
