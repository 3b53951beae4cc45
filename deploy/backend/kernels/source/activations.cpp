// The activations that take an exponential.
#include "activations.hpp"

namespace deploy {
namespace {

template <int Count>
INLINE inline void swish(float* values) {
    constexpr float log2_e = 1.44269504f;
    Vector powers[Count];
    side_by_side<Count>([&](int i) INLINE { powers[i] = load(values + i * kLanes) * -log2_e; });
    raise_two(powers);
    side_by_side<Count>([&](int i) INLINE {
        store(values + i * kLanes, load(values + i * kLanes) / (1.0f + powers[i]));
    });
}

// To within 6e-7. The polynomial is a minimax fit of the normal distribution's tail, as a power
// of 2.
template <int Count>
INLINE inline void gelu(float* values) {
    const auto size = [&](int i) INLINE {
        return at_most(Vector(Integers(load(values + i * kLanes)) & 0x7FFFFFFF), splat(8));
    };
    Vector tails[Count];
    side_by_side<Count>([&](int i) INLINE { tails[i] = splat(-0.000487614633f); });
    UNROLLED_FOR (
        float term : {0.00719430063f, -0.0521314994f, -0.459620211f, -1.15098222f, -1.0000051f}) {
        side_by_side<Count>([&](int i) INLINE { tails[i] = tails[i] * size(i) + term; });
    }
    raise_two(tails);
    side_by_side<Count>([&](int i) INLINE {
        store(values + i * kLanes,
              at_least(load(values + i * kLanes), splat(0)) - size(i) * tails[i]);
    });
}

template <void (*four)(float*), void (*one)(float*)>
void apply(float* values, Index count) {
    for (; count >= 4 * kLanes; count -= 4 * kLanes, values += 4 * kLanes) four(values);
    for (; count > 0; count -= kLanes, values += kLanes) one(values);
}

}  // namespace

void activate(const Activation& activation, float* values, Index count) {
    if (activation.kind == Activation::Kind::swish) apply<swish<4>, swish<1>>(values, count);
    if (activation.kind == Activation::Kind::gelu) apply<gelu<4>, gelu<1>>(values, count);
}

}  // namespace deploy
