// The winning class of each pixel, with the scores enlarged a row at a time and never stored.
#include <algorithm>

#include "threads.hpp"
#include "vector.hpp"

namespace deploy {
namespace {

// A place between two neighbours along an axis.
struct Between {
    Index before, after;
    float share;  // of the one after

    Between(float place, Index length) {
        place = place > 0 ? std::min(place, float(length - 1)) : 0;  // NaN too
        before = Index(place);
        after = std::min(before + 1, length - 1);
        share = place - float(before);
    }
};

// The latest two rows of scores, at the output's width, as [vector of columns][class][column].
class WideRows {
   public:
    WideRows(const Labels& layer, const Buffers& buffers)
        : layer_(layer),
          buffers_(buffers),
          length_(layer.in.channels * padded(layer.out.width)),
          both_(scratch(Scratch::input, 2 * length_)) {}

    const float* at(Index row) {
        float* wide = both_ + row % 2 * length_;
        if (std::exchange(held_[row % 2], row) == row) return wide;
        const Index classes = layer_.in.channels, width = padded(layer_.out.width);
        const float* scores = buffers_.input + row * layer_.in.width * classes;
        const float* places = buffers_.weights + layer_.out.height;
        for (Index x = 0; x < width; ++x) {
            const Between place(places[std::min(x, layer_.out.width - 1)], layer_.in.width);
            const float *left = scores + place.before * classes,
                        *right = scores + place.after * classes;
            for (Index i = 0; i < classes; ++i) {
                wide[(x / kLanes * classes + i) * kLanes + x % kLanes] =
                    left[i] + place.share * (right[i] - left[i]);
            }
        }
        return wide;
    }

   private:
    const Labels& layer_;
    const Buffers& buffers_;
    Index length_;
    float* both_;
    Index held_[2] = {-1, -1};
};

void label_row(const Labels& layer, const float* above, const float* below, float share,
               float* to) {
    for (Index x = 0; x < layer.out.width; x += kLanes) {
        Vector best = splat(-__builtin_inff()), label = splat(0);
        for (Index i = 0; i < layer.in.channels; ++i, above += kLanes, below += kLanes) {
            const Vector score = load(above) + share * (load(below) - load(above));
            label = score > best ? splat(float(i)) : label;
            best = at_least(score, best);
        }
        Lanes(layer.out.width - x).store(to + x, label);
    }
}

}  // namespace

bool Labels::is_supported() const { return out.channels == 1; }

Index Labels::weight_count() const { return out.height + out.width; }

void Labels::run(const Buffers& buffers) const {
    in_shares(out.batch * out.height, 32, [&](const Next& next) {
        WideRows wide(*this, buffers);
        for (Stretch rows = next(); rows.count; rows = next()) {
            for (Index row = rows.first; row < rows.first + rows.count; ++row) {
                const Between place(buffers.weights[row % out.height], in.height);
                const Index top = row / out.height * in.height;
                label_row(*this, wide.at(top + place.before), wide.at(top + place.after),
                          place.share, buffers.output + row * out.width);
            }
        }
    });
}

}  // namespace deploy
