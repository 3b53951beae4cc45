// Pooling, a pixel of the output at a time.
#include <algorithm>

#include "threads.hpp"
#include "vector.hpp"

namespace deploy {
namespace {

// The cells of the picture that one window covers along an axis.
Stretch covered(const Slide& slide, Index output, Index length) {
    const Index start = output * slide.stride - slide.before, first = std::max(start, Index{0});
    return {first, std::min(start + slide.size, length) - first};
}

template <bool IsMax>
void pool_row(const Pooling& layer, const float* picture, Index y, float* to) {
    const Index height = layer.in.height, width = layer.in.width, channels = layer.in.channels;
    const Slide &down = layer.window.down, &across = layer.window.across;
    const Stretch rows = covered(down, y, height);
    for (Index x = 0; x < layer.out.width; ++x, to += channels) {
        const Stretch columns = covered(across, x, width);
        const Index count =
            layer.counts_padding ? down.size * across.size : rows.count * columns.count;
        const auto pooled = [&](Index channel, auto read) INLINE {
            Vector all = splat(IsMax ? -__builtin_inff() : 0);
            for (Index i = rows.first; i < rows.first + rows.count; ++i) {
                for (Index j = columns.first; j < columns.first + columns.count; ++j) {
                    const Vector value = read(picture + (i * width + j) * channels + channel);
                    all = IsMax ? (value != value ? value : at_least(all, value)) : all + value;
                }
            }
            return IsMax ? all : all / float(count);
        };
        Index channel = 0;
        for (; channel + kLanes <= channels; channel += kLanes)
            store(to + channel, pooled(channel, [](const float* at) { return load(at); }));
        if (const Lanes rest(channels - channel); channel < channels) {
            rest.store(to + channel,
                       pooled(channel, [&](const float* at) { return rest.load(at); }));
        }
    }
}

}  // namespace

void Pooling::run(const float* input, float* output) const {
    in_stretches(out.batch * out.height, 4, [&](Stretch rows) {
        for (Index row = rows.first; row < rows.first + rows.count; ++row) {
            const float* picture = input + row / out.height * in.height * in.width * in.channels;
            (is_max ? pool_row<true> : pool_row<false>)(*this, picture, row % out.height,
                                                        output + row * out.width * out.channels);
        }
    });
}

}  // namespace deploy
