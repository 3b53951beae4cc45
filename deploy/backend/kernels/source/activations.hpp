// The activations, as functions of a vector. Each lets NaN through.
#pragma once

#include "vector.hpp"

namespace deploy {

// Whether `with_cheap` takes it. These are worth a copy in each unrolled kernel.
inline bool is_cheap(const Activation& activation) {
    return activation.kind != Activation::Kind::swish;
}

// Calls `use` with the activation as a function, so that the choice stays outside its loops.
template <class Use>
INLINE inline void with_cheap(const Activation& activation, Use use) {
    switch (activation.kind) {
        case Activation::Kind::relu:
            return use([](Vector x) { return at_least(x, splat(0)); });
        case Activation::Kind::clamp:
            return use([low = splat(activation.low), high = splat(activation.high)](Vector x) {
                return at_most(at_least(x, low), high);
            });
        case Activation::Kind::leaky:
            return use([slope = activation.slope](Vector x) { return at_least(x, x * slope); });
        case Activation::Kind::hard_swish:
            return use([](Vector x) {
                return x * at_most(at_least(x * (1.0f / 6) + 0.5f, splat(0)), splat(1));
            });
        default:
            return use([](Vector x) { return x; });
    }
}

template <class Use>
INLINE inline void with_any(const Activation& activation, Use use) {
    if (is_cheap(activation)) return with_cheap(activation, use);
    constexpr float log2_e = 1.44269504f;
    use([](Vector x) { return x / (1.0f + power_of_two(x * -log2_e)); });
}

}  // namespace deploy
