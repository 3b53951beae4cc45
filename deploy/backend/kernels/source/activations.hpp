// The activations, as functions of a vector. Each lets NaN through.
#pragma once

#include "vector.hpp"

namespace deploy {

// Whether `with_cheap` takes it. These are worth a copy in each unrolled kernel.
inline bool is_cheap(const Activation& activation) {
    return activation.kind < Activation::Kind::swish;
}

// Calls `use` with a cheap activation as a function, so that the choice stays outside its loops.
// For any other, that function does nothing.
template <class Use>
INLINE inline void with_cheap(const Activation& activation, Use use) {
    switch (activation.kind) {
        case Activation::Kind::relu:
            return use([scale = activation.scale, shift = activation.shift](Vector x) {
                return at_least(x, splat(0)) * scale + shift;
            });
        case Activation::Kind::clamp:
            return use([low = splat(activation.low), high = splat(activation.high)](Vector x) {
                return at_most(at_least(x, low), high);
            });
        case Activation::Kind::leaky:
            return use([slope = activation.slope](Vector x) { return at_least(x, x * slope); });
        case Activation::Kind::hard_swish:
            return use([scale = activation.scale, shift = activation.shift](Vector x) {
                return x * scale * at_most(at_least(x * (1.0f / 6) + 0.5f, splat(0)), splat(1)) +
                       shift;
            });
        default:
            return use([](Vector x) { return x; });
    }
}

// Applies any other in place, to whole vectors.
void activate(const Activation& activation, float* values, Index count);

}  // namespace deploy
