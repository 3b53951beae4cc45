// Bilinear resizing, across and then down, with two widened rows at hand at a time.
#include <algorithm>

#include "threads.hpp"
#include "vector.hpp"

namespace deploy {
namespace {

// A place between two neighbours along an axis.
struct Between {
    Index before, after;
    float share;  // of the one after
};

// One axis of a resize.
class Ruler {
   public:
    Ruler(Sampling sampling, Index inputs, Index outputs)
        : inputs_(inputs), step_(float(inputs) / float(outputs)) {
        if (sampling == Sampling::align_corners) {
            step_ = float(inputs - 1) / float(std::max(outputs - 1, Index{1}));
        } else if (sampling == Sampling::repeating) {
            repeats_ = divide_up(outputs, inputs);
        } else if (sampling == Sampling::half_pixel ||
                   (sampling != Sampling::asymmetric && outputs > 1)) {
            half_ = 0.5f;
        }
    }

    Between at(Index output) const {
        if (repeats_) return {output / repeats_, output / repeats_, 0};
        const float place = std::max((float(output) + half_) * step_ - half_, 0.0f);
        const Index before = Index(place);
        if (before >= inputs_ - 1) return {inputs_ - 1, inputs_ - 1, 0};
        return {before, before + (place > float(before)), place - float(before)};
    }

   private:
    Index inputs_, repeats_ = 0;
    float step_, half_ = 0;
};

// `widen(row, to)` makes `length` values of a row of the input. `blend(above, below, share, row)`
// makes a row of the output of two such.
template <class Widen, class Blend>
void resample(const Resize& layer, Index length, Widen widen, Blend blend) {
    const Shape &in = layer.in, &out = layer.out;
    const Ruler down(layer.sampling, in.height, out.height);
    in_shares(out.batch * out.height, 32, [&](const Next& next) {
        float* both = scratch(Scratch::input, 2 * length);
        Index held[2] = {-1, -1};
        const auto wide = [&](Index row) {
            float* values = both + row % 2 * length;
            if (std::exchange(held[row % 2], row) != row) widen(row, values);
            return values;
        };
        for (Stretch rows = next(); rows.count; rows = next()) {
            for (Index row = rows.first; row < rows.first + rows.count; ++row) {
                const Between place = down.at(row % out.height);
                const Index top = row / out.height * in.height;
                blend(wide(top + place.before), wide(top + place.after), place.share, row);
            }
        }
    });
}

INLINE inline void mix(const float* from, const float* towards, float share, Index count,
                       float* to) {
    const auto between = [&](Index i, auto read) INLINE {
        const Vector first = read(from + i);
        return share == 0 ? first
                          : first + share * (read(towards + i) - first);  // an infinity stays one
    };
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes)
        store(to + i, between(i, [](const float* at) { return load(at); }));
    if (const Lanes rest(count - i); i < count)
        rest.store(to + i, between(i, [&](const float* at) { return rest.load(at); }));
}

}  // namespace

void Resize::run(const float* input, const float* joined, float* output) const {
    const Ruler across(sampling, in.width, out.width);
    const Index channels = in.channels, length = out.width * channels;
    const auto widen = [&](Index row, float* to) {
        const float* pixels = input + row * in.width * channels;
        for (Index x = 0; x < out.width; ++x, to += channels) {
            const Between place = across.at(x);
            mix(pixels + place.before * channels, pixels + place.after * channels, place.share,
                channels, to);
        }
    };
    const auto blend = [&](const float* above, const float* below, float share, Index row) {
        if (!joined_channels) return mix(above, below, share, length, output + row * length);
        float* to = output + row * out.width * out.channels;
        const float* other = joined + row * out.width * joined_channels;
        for (Index x = 0; x < out.width; ++x, to += out.channels, other += joined_channels) {
            mix(above + x * channels, below + x * channels, share, channels,
                to + comes_last * joined_channels);
            mix(other, other, 0, joined_channels, to + !comes_last * channels);
        }
    };
    resample(*this, length, widen, blend);
}

// The enlarged scores are never stored. A widened row lies as [vector of columns][class][column].
void Labels::run(const float* input, const float*, float* output) const {
    const Ruler across(sampling, in.width, out.width);
    const Index classes = in.channels, width = padded(out.width);
    const auto widen = [&](Index row, float* to) {
        const float* scores = input + row * in.width * classes;
        for (Index x = 0; x < width; ++x) {
            const Between place = across.at(std::min(x, out.width - 1));
            const float *left = scores + place.before * classes,
                        *right = scores + place.after * classes;
            for (Index i = 0; i < classes; ++i) {
                to[(x / kLanes * classes + i) * kLanes + x % kLanes] =
                    left[i] + place.share * (right[i] - left[i]);
            }
        }
    };
    const auto choose = [&](const float* above, const float* below, float share, Index row) {
        for (Index x = 0; x < out.width; x += kLanes) {
            Vector best = splat(-__builtin_inff()), label = splat(0);
            for (Index i = 0; i < classes; ++i, above += kLanes, below += kLanes) {
                const Vector score = load(above) + share * (load(below) - load(above));
                label = score > best ? splat(float(i)) : label;
                best = at_least(score, best);
            }
            Lanes(out.width - x).store(output + row * out.width + x, label);
        }
    };
    resample(*this, classes * width, widen, choose);
}

}  // namespace deploy
