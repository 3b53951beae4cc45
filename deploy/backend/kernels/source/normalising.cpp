// A picture's grey levels as the network's input.
#include "threads.hpp"
#include "vector.hpp"

namespace deploy {
namespace {

INLINE inline Vector levels_at(const float* from) { return load(from); }

INLINE inline Vector levels_at(const std::uint8_t* from) { return load_bytes(from); }

template <class Level>
void normalise(const Shape& in, const Level* input, const float* means, float* output) {
    // So many values hold whole pixels and whole vectors.
    const Index period = kLanes * in.channels, total = in.pixels() * in.channels;
    const float* factors = means + period;
    in_stretches(total / period, 4096, [&](Stretch some) {
        for (Index at = some.first * period; at < (some.first + some.count) * period;
             at += period) {
            for (Index i = 0; i < period; i += kLanes) {
                store(output + at + i,
                      (levels_at(input + at + i) - load(means + i)) * load(factors + i));
            }
        }
    });
    for (Index at = total / period * period, i = 0; at < total; ++at, ++i) {
        output[at] = (float(input[at]) - means[i]) * factors[i];
    }
}

}  // namespace

void Normalising::run(const void* input, const float* constants, float* output) const {
    if (!takes_bytes) return normalise(in, static_cast<const float*>(input), constants, output);
    normalise(in, static_cast<const std::uint8_t*>(input), constants, output);
}

}  // namespace deploy
