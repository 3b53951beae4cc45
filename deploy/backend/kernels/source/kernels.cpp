// The kernels by name, behind the C interface. They take their height and width when they run.
// A model file could name one, so nothing that it says is trusted.
#include <algorithm>
#include <array>
#include <exception>
#include <type_traits>

#include "interface.hpp"
#include "layers.hpp"
#include "settings.hpp"

namespace deploy {
namespace {

using Sides = std::vector<Index>;
using Shapes = std::vector<Sides>;

Sides checked(const Shape& shape) {
    Index elements = 1;
    for (Index side : {shape.batch, shape.height, shape.width, shape.channels}) {
        require(side >= 1 && side <= kLargestSide, "a side is out of range: ", side);
        require((elements *= side) <= kMostElements, "a tensor is too large");
    }
    return {shape.batch, shape.height, shape.width, shape.channels};
}

Shape picture_of(const Sides& in) {
    const Shape shape{in[0], in[1], in[2], in[3]};
    checked(shape);
    return shape;
}

// How many places the window takes along an axis. It also settles the padding.
Index slide_over(Index length, Slide& slide, bool pads_itself) {
    if (pads_itself) {
        const Index covered = (divide_up(length, slide.stride) - 1) * slide.stride + slide.reach();
        slide.before = std::max(covered - length, Index{0}) / 2;
        slide.after = std::max(covered - length, Index{0}) - slide.before;
    }
    const Index spare = slide.before + length + slide.after - slide.reach();
    require(spare >= 0, "its input is smaller than its window");
    return spare / slide.stride + 1;
}

Shape slide_over(const Shape& in, Window& window, Index channels) {
    return {in.batch, slide_over(in.height, window.down, window.pads_itself),
            slide_over(in.width, window.across, window.pads_itself), channels};
}

// What each kind of kernel takes. `fit` gives it the shapes of one run, and checks them.
// `channels` gives the output's while the size is open, from the input's, which are -1 if unknown.

using Inputs = std::array<const void*, kDeployMostInputs>;

const float* floats(const void* values) { return static_cast<const float*>(values); }

struct OfFloats {
    using Output = float;
    static DeployType type_of(size_t) { return kDeployF32; }
};

// An input, packed weights and perhaps a residual.
template <class Kernel>
struct Convolving : Kernel {
    using Output = float;
    static bool takes(size_t inputs) { return inputs == 2 || inputs == 3; }
    Index channels(Index) const { return this->out.channels; }
    DeployType type_of(size_t input) const {
        return input == 1 && (this->of_bytes || this->expands_bytes) ? kDeployI32 : kDeployF32;
    }

    void fit(const Shapes& shapes) {
        const Shape in = picture_of(shapes[0]);
        require(in.channels == this->in.channels, "it takes ", this->in.channels, " channels");
        this->in = in;
        this->out = slide_over(in, this->window, this->out.channels);
        require(this->is_supported(), "there is no kernel for its window");
        require(shapes[1] == Sides{this->weight_count()}, "it takes ", this->weight_count(),
                " weights");
        require(shapes.size() == 3 ? shapes[2] == checked(this->out)
                                   : this->after_residual.kind == Activation::Kind::none,
                "its residual must be shaped as its output");
    }

    void run(const Inputs& inputs, float* output) const {
        Kernel::run({floats(inputs[0]), floats(inputs[1]), floats(inputs[2]), output});
    }
};

// An input, and two vectors as long as the output's height and width. Their values are not read:
// this way OpenVINO knows the output's shape from shapes alone. A fourth is joined to the result.
template <class Kernel>
struct Resizing : Kernel, OfFloats {
    bool takes(size_t inputs) const { return inputs == (this->joined_channels ? 4 : 3); }

    Index channels(Index given) const { return given < 0 ? given : Kernel::channels_from(given); }

    void fit(const Shapes& shapes) {
        require(shapes[1].size() == 1 && shapes[2].size() == 1, "its sides must be vectors");
        const Shape in = this->in = picture_of(shapes[0]);
        this->out = {in.batch, shapes[1][0], shapes[2][0], Kernel::channels_from(in.channels)};
        const Sides joined{in.batch, this->out.height, this->out.width, this->joined_channels};
        require(shapes.size() == 3 || shapes[3] == joined,
                "its residual must be shaped as its output");
    }

    void run(const Inputs& inputs, float* output) const {
        Kernel::run(floats(inputs[0]), floats(inputs[3]), output);
    }
};

struct Pooled : Pooling, OfFloats {
    static bool takes(size_t inputs) { return inputs == 1; }
    Index channels(Index given) const { return given; }

    void fit(const Shapes& shapes) {
        require(window.down.dilation == 1 && window.across.dilation == 1, "it cannot be dilated");
        in = picture_of(shapes[0]);
        out = slide_over(in, window, in.channels);
    }

    void run(const Inputs& inputs, float* output) const { Pooling::run(floats(inputs[0]), output); }
};

// A picture, and the constants.
struct Normalised : Normalising {
    using Output = float;
    static bool takes(size_t inputs) { return inputs == 2; }
    Index channels(Index given) const { return given; }
    DeployType type_of(size_t input) const {
        return takes_bytes && !input ? kDeployU8 : kDeployF32;
    }

    void fit(const Shapes& shapes) {
        in = out = picture_of(shapes[0]);
        const Index count = 2 * kLanes * in.channels;
        require(shapes[1] == Sides{count}, "it takes ", count, " weights");
    }

    void run(const Inputs& inputs, float* output) const {
        Normalising::run(inputs[0], floats(inputs[1]), output);
    }
};

struct Multiplied : MatMul, OfFloats {
    static bool takes(size_t inputs) { return inputs == 2; }

    void fit(const Shapes& shapes) {
        require(shapes[1].size() == 4, "its input must have four axes");
        in = picture_of(shapes[0]);
        Shape right = picture_of(shapes[1]);
        if (is_transposed) std::swap(right.width, right.channels);
        require(right.batch == in.batch && right.height == in.height && right.width == in.channels,
                "its two inputs do not fit together");
        out = {in.batch, in.height, in.width, right.channels};
    }

    void run(const Inputs& inputs, float* output) const {
        MatMul::run(floats(inputs[0]), floats(inputs[1]), output);
    }
};

// What is known of the output while some side of an input is not.
template <class Kernel>
Shape while_open(const Kernel& kernel, const DeployTensor* inputs) {
    return {inputs[0].sides[0], -1, -1, kernel.channels(inputs[0].sides[3])};
}

Shape while_open(const Multiplied& kernel, const DeployTensor* inputs) {
    const Index *left = inputs[0].sides, *right = inputs[1].sides;
    const Index columns = inputs[1].rank == 4 ? right[kernel.is_transposed ? 2 : 3] : -1;
    return {left[0], left[1], left[2], columns};
}

struct AnyKernel {
    virtual ~AnyKernel() = default;
    virtual DeployTensor infer(const DeployTensor* inputs, size_t count) const = 0;
    virtual void run(const DeployTensor* inputs, size_t count,
                     const DeployTensor& output) const = 0;
};

Sides sides_of(const DeployTensor& tensor) {
    require(tensor.rank >= 0 && tensor.rank <= kDeployMostAxes, "a tensor has too many axes");
    return {tensor.sides, tensor.sides + tensor.rank};
}

bool is_open(const DeployTensor& tensor) {
    const Index* end = tensor.sides + std::clamp<int>(tensor.rank, 0, kDeployMostAxes);
    return tensor.rank < 0 || std::find(tensor.sides, end, -1) != end;
}

template <class Kernel>
class Checked : public AnyKernel {
   public:
    explicit Checked(Settings settings) {
        settings.read(kernel_);
        settings.finish();
    }

    DeployTensor infer(const DeployTensor* inputs, size_t count) const override {
        check_form(inputs, count);
        const Shape out = std::any_of(inputs, inputs + count, is_open) ? while_open(kernel_, inputs)
                                                                       : fitted(inputs, count).out;
        return {kOutput, 4, {out.batch, out.height, out.width, out.channels}, nullptr};
    }

    void run(const DeployTensor* inputs, size_t count, const DeployTensor& output) const override {
        constexpr const char* kWrong = "it was given another tensor than it takes";
        check_form(inputs, count);
        Inputs values = {};
        for (size_t i = 0; i < count; ++i) {
            require(inputs[i].type == kernel_.type_of(i), kWrong);
            values[i] = inputs[i].values;
        }
        const Kernel kernel = fitted(inputs, count);
        require(output.type == kOutput && sides_of(output) == checked(kernel.out), kWrong);
        kernel.run(values, static_cast<Output*>(output.values));
    }

   private:
    using Output = typename Kernel::Output;
    static constexpr DeployType kOutput = std::is_same_v<Output, float>          ? kDeployF32
                                          : std::is_same_v<Output, std::uint8_t> ? kDeployU8
                                                                                 : kDeployI32;

    void check_form(const DeployTensor* inputs, size_t count) const {
        require(count >= 1 && count <= kDeployMostInputs && kernel_.takes(count),
                "it has a wrong number of inputs");
        require(inputs[0].rank == 4, "its input must have four axes");
    }

    // A copy, since any number of requests may run at once, each at its own size.
    Kernel fitted(const DeployTensor* inputs, size_t count) const {
        Shapes shapes(count);
        std::transform(inputs, inputs + count, shapes.begin(), sides_of);
        Kernel kernel = kernel_;
        kernel.fit(shapes);
        checked(kernel.out);
        return kernel;
    }

    Kernel kernel_;
};

const AnyKernel* named(std::string_view name, const Settings& settings) {
    if (name == "Direct") return new Checked<Convolving<Direct>>(settings);
    if (name == "Winograd") return new Checked<Convolving<Winograd>>(settings);
    if (name == "IntegerWinograd") return new Checked<Convolving<IntegerWinograd>>(settings);
    if (name == "Perceptron") return new Checked<Convolving<Perceptron>>(settings);
    if (name == "Separable") return new Checked<Convolving<Separable>>(settings);
    if (name == "Normalising") return new Checked<Normalised>(settings);
    if (name == "MatMul") return new Checked<Multiplied>(settings);
    if (name == "Pooling") return new Checked<Pooled>(settings);
    if (name == "Resize") return new Checked<Resizing<Resize>>(settings);
    if (name == "Labels") return new Checked<Resizing<Labels>>(settings);
    throw Refusal{"there is no such kernel"};
}

// No exception may cross the C interface.
template <class Work>
const char* fault_of(const Work& work) {
    thread_local std::string fault;
    try {
        work();
        return nullptr;
    } catch (const Refusal& refusal) {
        fault = refusal.why;
    } catch (const std::bad_alloc&) {
        return "std::bad_alloc";
    } catch (const std::exception& error) {
        fault = error.what();
    }
    return fault.c_str();
}

const AnyKernel* any(const void* kernel) { return static_cast<const AnyKernel*>(kernel); }

constexpr DeployKernels kKernels{
    kLanes == 16 ? "avx512" : "avx2",
    [](const char* name, const char* settings, const void** kernel) {
        return fault_of([&] { *kernel = named(name, Settings(settings)); });
    },
    [](const void* kernel) { delete any(kernel); },
    [](const void* kernel, const DeployTensor* inputs, Index count, DeployTensor* output) {
        return fault_of([&] { *output = any(kernel)->infer(inputs, count); });
    },
    [](const void* kernel, const DeployTensor* inputs, Index count, const DeployTensor* output) {
        return fault_of([&] { any(kernel)->run(inputs, count, *output); });
    },
};

}  // namespace
}  // namespace deploy

const DeployKernels* deploy_kernels() { return &deploy::kKernels; }
