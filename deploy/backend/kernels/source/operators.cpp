// The kernels as OpenVINO operators. They take their height and width when they run.
// A model file could name one, so nothing that it says is trusted.
#include <algorithm>
#include <array>
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/op/op.hpp>

#include "layers.hpp"

namespace deploy {
namespace {

// Weights that were packed for the other width may have the right size, so its operators differ.
constexpr const char* kOpset = kLanes == 16 ? "deploy_avx512" : "deploy_avx2";

// With these, no product of sizes in a kernel can overflow.
constexpr Index kLargestNumber = 1 << 16, kLargestSide = 1 << 24, kMostElements = Index{1} << 31;

class Attributes {
   public:
    explicit Attributes(ov::AttributeVisitor& visitor) : visitor_(visitor) {}

    void visit(const std::string& name, Index& value, Index least = 1,
               Index most = kLargestNumber) {
        visitor_.on_attribute(name, value);
        OPENVINO_ASSERT(value >= least && value <= most, name, " is out of range: ", value);
    }

    template <class Enum>
    void visit(const std::string& name, Enum& value, const std::vector<std::string>& words) {
        std::string word = words[int(value)];
        visitor_.on_attribute(name, word);
        const auto found = std::find(words.begin(), words.end(), word);
        OPENVINO_ASSERT(found != words.end(), name, " is unknown: ", word);
        value = Enum(found - words.begin());
    }

    void visit(const std::string& name, Activation& activation) {
        visit(name, activation.kind, {"none", "relu", "clamp", "leaky", "hard_swish", "swish"});
        visitor_.on_attribute(name + "_low", activation.low);
        visitor_.on_attribute(name + "_high", activation.high);
        visitor_.on_attribute(name + "_slope", activation.slope);
        OPENVINO_ASSERT(activation.slope >= 0 && activation.slope <= 1, name, " has a bad slope");
    }

    void visit(const std::string& name, Slide& slide) {
        visit(name + "_size", slide.size, 1, kLargestWindow);
        visit(name + "_stride", slide.stride, 1, kLargestWindow);
        visit(name + "_dilation", slide.dilation);
        visit(name + "_before", slide.before, 0);
        visit(name + "_after", slide.after, 0);
    }

    void visit(Window& window) {
        visit("down", window.down);
        visit("across", window.across);
        visitor_.on_attribute("pads_itself", window.pads_itself);
    }

    void visit(Normalising& layer) { visitor_.on_attribute("takes_bytes", layer.takes_bytes); }

    void visit(Pooling& layer) {
        visit(layer.window);
        visitor_.on_attribute("is_max", layer.is_max);
        visitor_.on_attribute("counts_padding", layer.counts_padding);
    }

    void visit(Resize& layer) {
        visit("sampling", layer.sampling,
              {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "repeating"});
    }

    void visit(Layer& layer) {
        visit("channels", layer.in.channels);
        visit("filters", layer.out.channels);
        visit(layer.window);
        visit("activation", layer.activation);
        visit("after_residual", layer.after_residual);
    }

    void visit(Winograd& layer) {
        visit(static_cast<Layer&>(layer));
        visit("tile", layer.tile);
        visit("block", layer.block, 1, 1024);
        visitor_.on_attribute("is_prepared", layer.is_prepared);
    }

    void visit(Separable& layer) {
        visit(static_cast<Layer&>(layer));
        visit("expanded", layer.expanded, 0);
        visit("band_pixels", layer.band_pixels);
        visitor_.on_attribute("projects", layer.projects);
        visit("after_expanding", layer.after_expanding);
        visit("before_projecting", layer.before_projecting);
    }

   private:
    ov::AttributeVisitor& visitor_;
};

using Shapes = std::vector<ov::Shape>;

ov::Shape checked(const Shape& shape) {
    Index elements = 1;
    for (Index side : {shape.batch, shape.height, shape.width, shape.channels}) {
        OPENVINO_ASSERT(side >= 1 && side <= kLargestSide, "a side is out of range: ", side);
        OPENVINO_ASSERT((elements *= side) <= kMostElements, "a tensor is too large");
    }
    return {size_t(shape.batch), size_t(shape.height), size_t(shape.width), size_t(shape.channels)};
}

Shape picture_of(const ov::Shape& in) {
    const Shape shape{Index(in[0]), Index(in[1]), Index(in[2]), Index(in[3])};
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
    OPENVINO_ASSERT(spare >= 0, "its input is smaller than its window");
    return spare / slide.stride + 1;
}

Shape slide_over(const Shape& in, Window& window, Index channels) {
    return {in.batch, slide_over(in.height, window.down, window.pads_itself),
            slide_over(in.width, window.across, window.pads_itself), channels};
}

// What each kind of kernel takes. `fit` gives it the shapes of one run, and checks them.

using Inputs = std::array<const void*, 3>;

const float* floats(const void* values) { return static_cast<const float*>(values); }

struct OfFloats {
    static ov::element::Type type_of(size_t) { return ov::element::f32; }
};

// An input, packed weights and perhaps a residual.
template <class Kernel>
struct Convolving : Kernel, OfFloats {
    static bool takes(size_t inputs) { return inputs == 2 || inputs == 3; }
    ov::Dimension channels(const ov::Dimension&) const { return this->out.channels; }

    void fit(const Shapes& shapes) {
        const Shape in = picture_of(shapes[0]);
        OPENVINO_ASSERT(in.channels == this->in.channels, "it takes ", this->in.channels,
                        " channels");
        this->in = in;
        this->out = slide_over(in, this->window, this->out.channels);
        OPENVINO_ASSERT(this->is_supported(), "there is no kernel for its window");
        OPENVINO_ASSERT(shapes[1] == ov::Shape{size_t(this->weight_count())}, "it takes ",
                        this->weight_count(), " weights");
        OPENVINO_ASSERT(shapes.size() == 3 ? shapes[2] == checked(this->out)
                                           : this->after_residual.kind == Activation::Kind::none,
                        "its residual must be shaped as its output");
    }

    void run(const Inputs& inputs, float* output) const {
        Kernel::run({floats(inputs[0]), floats(inputs[1]), floats(inputs[2]), output});
    }
};

// An input, and two vectors as long as the output's height and width. Their values are not read:
// this way OpenVINO knows the output's shape from shapes alone.
template <class Kernel>
struct Resizing : Kernel, OfFloats {
    static bool takes(size_t inputs) { return inputs == 3; }

    ov::Dimension channels(const ov::Dimension& given) const {
        return given.is_static() ? Kernel::channels_from(given.get_length()) : given;
    }

    void fit(const Shapes& shapes) {
        OPENVINO_ASSERT(shapes[1].size() == 1 && shapes[2].size() == 1,
                        "its sides must be vectors");
        const Shape in = this->in = picture_of(shapes[0]);
        this->out = {in.batch, Index(shapes[1][0]), Index(shapes[2][0]),
                     Kernel::channels_from(in.channels)};
    }

    void run(const Inputs& inputs, float* output) const { Kernel::run(floats(inputs[0]), output); }
};

struct Pooled : Pooling, OfFloats {
    static bool takes(size_t inputs) { return inputs == 1; }
    ov::Dimension channels(const ov::Dimension& given) const { return given; }

    void fit(const Shapes& shapes) {
        OPENVINO_ASSERT(window.down.dilation == 1 && window.across.dilation == 1,
                        "it cannot be dilated");
        in = picture_of(shapes[0]);
        out = slide_over(in, window, in.channels);
    }

    void run(const Inputs& inputs, float* output) const { Pooling::run(floats(inputs[0]), output); }
};

// A picture, and the constants.
struct Normalised : Normalising {
    static bool takes(size_t inputs) { return inputs == 2; }
    ov::Dimension channels(const ov::Dimension& given) const { return given; }
    ov::element::Type type_of(size_t input) const {
        return takes_bytes && !input ? ov::element::u8 : ov::element::f32;
    }

    void fit(const Shapes& shapes) {
        in = out = picture_of(shapes[0]);
        const size_t count = 2 * kLanes * in.channels;
        OPENVINO_ASSERT(shapes[1] == ov::Shape{count}, "it takes ", count, " weights");
    }

    void run(const Inputs& inputs, float* output) const {
        Normalising::run(inputs[0], floats(inputs[1]), output);
    }
};

template <class Kernel, class Self>
class Operator : public ov::op::Op {
   public:
    bool visit_attributes(ov::AttributeVisitor& visitor) override {
        Attributes(visitor).visit(kernel_);
        return true;
    }

    void validate_and_infer_types() override {
        NODE_VALIDATION_CHECK(this, Kernel::takes(get_input_size()),
                              "it has a wrong number of inputs");
        const ov::PartialShape& in = get_input_partial_shape(0);
        NODE_VALIDATION_CHECK(this, in.rank() == 4, "its input must have four axes");
        Shapes shapes;
        for (size_t i = 0; i < get_input_size(); ++i) {
            if (get_input_partial_shape(i).is_dynamic()) {
                return set_output_type(0, ov::element::f32,
                                       {in[0], -1, -1, kernel_.channels(in[3])});
            }
            shapes.push_back(get_input_shape(i));
        }
        set_output_type(0, ov::element::f32, checked(fitted(shapes).out));
    }

    std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
        const auto copy = std::make_shared<Self>();
        copy->kernel_ = kernel_;
        copy->set_arguments(inputs);
        copy->constructor_validate_and_infer_types();
        return copy;
    }

    bool has_evaluate() const override { return true; }

    bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
        OPENVINO_ASSERT(inputs.size() == get_input_size() && outputs.size() == 1);
        Shapes shapes;
        Inputs values = {};
        for (size_t i = 0; i < inputs.size(); ++i) {
            shapes.push_back(inputs[i].get_shape());
            values[i] = values_of(inputs[i], kernel_.type_of(i), get_input_partial_shape(i));
        }
        const Kernel kernel = fitted(shapes);
        const ov::Shape shape = checked(kernel.out);
        if (!outputs[0].get_size()) outputs[0].set_shape(shape);  // OpenVINO could not tell it yet
        kernel.run(values,
                   const_cast<float*>(floats(values_of(outputs[0], ov::element::f32, shape))));
        return true;
    }

   private:
    // A copy, since any number of requests may run at once, each at its own size.
    Kernel fitted(const Shapes& shapes) const {
        Kernel kernel = kernel_;
        kernel.fit(shapes);
        return kernel;
    }

    static const void* values_of(const ov::Tensor& tensor, ov::element::Type type,
                                 const ov::PartialShape& shape) {
        OPENVINO_ASSERT(tensor.get_element_type() == type && shape.compatible(tensor.get_shape()) &&
                            tensor.is_continuous(),
                        "a kernel was given another tensor than the ", type, shape,
                        " that it takes");
        return tensor.data();
    }

    Kernel kernel_;
};

}  // namespace

struct DirectOperator : Operator<Convolving<Direct>, DirectOperator> {
    OPENVINO_OP("DeployDirect", kOpset)
};

struct WinogradOperator : Operator<Convolving<Winograd>, WinogradOperator> {
    OPENVINO_OP("DeployWinograd", kOpset)
};

struct SeparableOperator : Operator<Convolving<Separable>, SeparableOperator> {
    OPENVINO_OP("DeploySeparable", kOpset)
};

struct NormalisingOperator : Operator<Normalised, NormalisingOperator> {
    OPENVINO_OP("DeployNormalising", kOpset)
};

struct PoolingOperator : Operator<Pooled, PoolingOperator> {
    OPENVINO_OP("DeployPooling", kOpset)
};

struct ResizeOperator : Operator<Resizing<Resize>, ResizeOperator> {
    OPENVINO_OP("DeployResize", kOpset)
};

struct LabelsOperator : Operator<Resizing<Labels>, LabelsOperator> {
    OPENVINO_OP("DeployLabels", kOpset)
};

}  // namespace deploy

OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>({
    std::make_shared<ov::OpExtension<deploy::DirectOperator>>(),
    std::make_shared<ov::OpExtension<deploy::WinogradOperator>>(),
    std::make_shared<ov::OpExtension<deploy::SeparableOperator>>(),
    std::make_shared<ov::OpExtension<deploy::NormalisingOperator>>(),
    std::make_shared<ov::OpExtension<deploy::PoolingOperator>>(),
    std::make_shared<ov::OpExtension<deploy::ResizeOperator>>(),
    std::make_shared<ov::OpExtension<deploy::LabelsOperator>>(),
}));
