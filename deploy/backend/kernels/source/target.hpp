// Where sums go, and what is done to them on the way.
#pragma once

#include "layers.hpp"

namespace deploy {

// Rows of `columns` values, a row for each pixel.
struct Target {
    float* values;
    Index stride, columns;
    Activation activation = {};
    const float* residual = nullptr;  // laid out as `values`
    Activation after_residual = {};

    static Target of(const Layer& layer, const Buffers& buffers) {
        const Index filters = layer.out.channels;
        return {buffers.output,   filters,          filters,
                layer.activation, buffers.residual, layer.after_residual};
    }

    Target from(Index row, Index column = 0) const {
        Target part = *this;
        part.values += row * stride + column;
        if (residual) part.residual += row * stride + column;
        part.columns -= column;
        return part;
    }

    Target panel(Index first_column) const {
        Target part = from(0, first_column);
        if (part.columns > kPanel) part.columns = kPanel;
        return part;
    }

    // Starts to bring these rows into the cache.
    void fetch(Index rows) const;

    // Activates `rows` rows of sums, which are padded to whole vectors, and writes them here.
    // It may overwrite the sums.
    void finish(float* sums, Index sums_stride, Index rows) const;
};

}  // namespace deploy
