// A kernel's settings, read from text such as "channels=8 activation=relu".
// A model file could hold that text, so nothing that it says is trusted.
#pragma once

#include <locale.h>

#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "layers.hpp"

namespace deploy {

// Why a kernel cannot do what it is asked.
struct Refusal {
    std::string why;
};

inline std::string text_of(std::string_view words) { return std::string(words); }
inline std::string text_of(Index number) { return std::to_string(number); }

template <class... Words>
void require(bool holds, const Words&... why) {
    if (!holds) throw Refusal{(text_of(why) + ...)};
}

// With these, no product of sizes in a kernel can overflow.
constexpr Index kLargestNumber = 1 << 16, kLargestSide = 1 << 24, kMostElements = Index{1} << 31;

class Settings {
   public:
    explicit Settings(std::string_view text) {
        while (!text.empty()) {
            const std::string_view pair = text.substr(0, text.find(' '));
            const std::size_t sign = pair.find('=');
            require(sign != pair.npos, "a setting has no value: ", pair);
            unread_.emplace_back(pair.substr(0, sign), pair.substr(sign + 1));
            text.remove_prefix(std::min(pair.size() + 1, text.size()));
        }
    }

    void finish() const {
        for (const auto& pair : unread_) require(false, "it has no setting ", pair.first);
    }

    void read(const std::string& name, Index& value, Index least = 1, Index most = kLargestNumber) {
        const std::string_view text = take(name);
        const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
        const bool is_number = fault == std::errc{} && end == text.data() + text.size();
        require(is_number && value >= least && value <= most, name, " is out of range: ", text);
    }

    void read(const std::string& name, float& value) {
        static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);  // with a decimal point
        const std::string text(take(name));
        char* end;
        value = strtof_l(text.c_str(), &end, plain);
        require(!text.empty() && !*end, name, " is not a number: ", text);
    }

    template <class Enum>
    void read(const std::string& name, Enum& value, std::initializer_list<std::string_view> words) {
        const std::string_view word = take(name);
        const auto found = std::find(words.begin(), words.end(), word);
        require(found != words.end(), name, " is unknown: ", word);
        value = Enum(found - words.begin());
    }

    void read(const std::string& name, bool& value) { read(name, value, {"False", "True"}); }

    void read(const std::string& name, Activation& activation) {
        read(name, activation.kind,
             {"none", "relu", "clamp", "leaky", "hard_swish", "swish", "gelu"});
        read(name + "_low", activation.low);
        read(name + "_high", activation.high);
        read(name + "_slope", activation.slope);
        read(name + "_scale", activation.scale);
        read(name + "_shift", activation.shift);
        require(activation.slope >= 0 && activation.slope <= 1, name, " has a bad slope");
    }

    void read(const std::string& name, Slide& slide) {
        read(name + "_size", slide.size, 1, kLargestWindow);
        read(name + "_stride", slide.stride, 1, kLargestWindow);
        read(name + "_dilation", slide.dilation);
        read(name + "_before", slide.before, 0);
        read(name + "_after", slide.after, 0);
    }

    void read(Window& window) {
        read("down", window.down);
        read("across", window.across);
        read("pads_itself", window.pads_itself);
    }

    void read(Normalising& layer) { read("takes_bytes", layer.takes_bytes); }

    void read(MatMul& layer) { read("is_transposed", layer.is_transposed); }

    void read(Pooling& layer) {
        read(layer.window);
        read("is_max", layer.is_max);
        read("counts_padding", layer.counts_padding);
    }

    void read(Resize& layer) {
        read("sampling", layer.sampling,
             {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "repeating"});
        read("joined_channels", layer.joined_channels, 0);
        read("comes_last", layer.comes_last);
    }

    void read(Layer& layer) {
        read("channels", layer.in.channels);
        read("filters", layer.out.channels);
        read(layer.window);
        read("activation", layer.activation);
        read("after_residual", layer.after_residual);
        read("of_bytes", layer.of_bytes);
    }

    void read(Winograd& layer) {
        read(static_cast<Layer&>(layer));
        read("tile", layer.tile);
        read("block", layer.block, 1, 1024);
        read("is_prepared", layer.is_prepared);
    }

    void read(IntegerWinograd& layer) {
        read(static_cast<Layer&>(layer));
        read("block", layer.block, 1, 1024);
    }

    void read(Perceptron& layer) {
        read(static_cast<Layer&>(layer));
        read("expanded", layer.expanded);
        read("expands_bytes", layer.expands_bytes);
        read("after_expanding", layer.after_expanding);
    }

    void read(Separable& layer) {
        read(static_cast<Layer&>(layer));
        read("expanded", layer.expanded, 0);
        read("band_pixels", layer.band_pixels);
        read("expands_bytes", layer.expands_bytes);
        read("projects", layer.projects);
        read("after_expanding", layer.after_expanding);
        read("before_projecting", layer.before_projecting);
    }

   private:
    std::string_view take(const std::string& name) {
        const auto found = std::find_if(unread_.begin(), unread_.end(),
                                        [&](const auto& pair) { return pair.first == name; });
        require(found != unread_.end(), "it lacks the setting ", name);
        const std::string_view text = found->second;
        unread_.erase(found);
        return text;
    }

    std::vector<std::pair<std::string_view, std::string_view>> unread_;
};

}  // namespace deploy
