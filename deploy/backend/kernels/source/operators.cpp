// The kernels as OpenVINO operators, of an input, packed weights and perhaps a residual.
// A model file could name one, so nothing that it says is trusted.
#include <algorithm>
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/op/op.hpp>

#include "layers.hpp"

namespace deploy {
namespace {

// Weights that were packed for the other width may have the right size, so its operators differ.
constexpr const char* kOpset = kLanes == 16 ? "deploy_avx512" : "deploy_avx2";

// With these, no product of sizes in a kernel can overflow.
constexpr Index kLargestNumber = 1 << 16, kLargestWindow = 15, kMostElements = Index{1} << 31;

class Attributes {
   public:
    explicit Attributes(ov::AttributeVisitor& visitor) : visitor_(visitor) {}

    void visit(const std::string& name, Index& value, Index least = 1,
               Index most = kLargestNumber) {
        visitor_.on_attribute(name, value);
        OPENVINO_ASSERT(value >= least && value <= most, name, " is out of range: ", value);
    }

    void visit(const std::string& name, Activation& activation) {
        static const std::vector<std::string> kinds{"none",  "relu",       "clamp",
                                                    "leaky", "hard_swish", "swish"};
        std::string kind = kinds[int(activation.kind)];
        visitor_.on_attribute(name, kind);
        const auto found = std::find(kinds.begin(), kinds.end(), kind);
        OPENVINO_ASSERT(found != kinds.end(), name, " is unknown: ", kind);
        activation.kind = Activation::Kind(found - kinds.begin());
        visitor_.on_attribute(name + "_low", activation.low);
        visitor_.on_attribute(name + "_high", activation.high);
        visitor_.on_attribute(name + "_slope", activation.slope);
        OPENVINO_ASSERT(activation.slope >= 0 && activation.slope <= 1, name, " has a bad slope");
    }

    void visit(Layer& layer) {
        visit("height", layer.out.height);
        visit("width", layer.out.width);
        visit("filters", layer.out.channels);
        visit("size", layer.window.size, 1, kLargestWindow);
        visit("stride", layer.window.stride, 1, kLargestWindow);
        visit("dilation", layer.window.dilation);
        visit("top", layer.window.top, 0);
        visit("left", layer.window.left, 0);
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
        visit("band", layer.band);
        visitor_.on_attribute("projects", layer.projects);
        visit("after_expanding", layer.after_expanding);
        visit("before_projecting", layer.before_projecting);
    }

   private:
    ov::AttributeVisitor& visitor_;
};

ov::Shape checked(const Shape& shape) {
    Index elements = 1;
    for (Index side : {shape.batch, shape.height, shape.width, shape.channels}) {
        OPENVINO_ASSERT(side >= 1 && side <= kLargestNumber, "a side is out of range: ", side);
        OPENVINO_ASSERT((elements *= side) <= kMostElements, "a tensor is too large");
    }
    return {size_t(shape.batch), size_t(shape.height), size_t(shape.width), size_t(shape.channels)};
}

template <class Kernel, class Self>
class Operator : public ov::op::Op {
   public:
    bool visit_attributes(ov::AttributeVisitor& visitor) override {
        Attributes(visitor).visit(kernel_);
        return true;
    }

    void validate_and_infer_types() override {
        const size_t count = get_input_size();
        NODE_VALIDATION_CHECK(this, count == 2 || count == 3, "it takes two or three inputs");
        for (size_t i = 0; i < count; ++i) {
            NODE_VALIDATION_CHECK(this, get_input_partial_shape(i).is_static(), "a shape is open");
        }
        const ov::Shape& in = get_input_shape(0);
        NODE_VALIDATION_CHECK(this, in.size() == 4, "its input must have four axes");
        kernel_.in = {Index(in[0]), Index(in[1]), Index(in[2]), Index(in[3])};
        kernel_.out.batch = kernel_.in.batch;
        checked(kernel_.in);
        const ov::Shape out = checked(kernel_.out);
        NODE_VALIDATION_CHECK(this, kernel_.is_supported(), "there is no kernel for its window");
        NODE_VALIDATION_CHECK(this, get_input_shape(1) == ov::Shape{size_t(kernel_.weight_count())},
                              "it takes ", kernel_.weight_count(), " weights");
        const bool has_residual = count == 3;
        NODE_VALIDATION_CHECK(this,
                              has_residual ? get_input_shape(2) == out
                                           : kernel_.after_residual.kind == Activation::Kind::none,
                              "its residual must be shaped as its output");
        set_output_type(0, ov::element::f32, out);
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
        const auto input = [&](size_t i) { return floats_of(inputs[i], get_input_shape(i)); };
        kernel_.run({input(0), input(1), inputs.size() == 3 ? input(2) : nullptr,
                     const_cast<float*>(floats_of(outputs[0], get_output_shape(0)))});
        return true;
    }

   private:
    static const float* floats_of(const ov::Tensor& tensor, const ov::Shape& shape) {
        OPENVINO_ASSERT(tensor.get_element_type() == ov::element::f32 &&
                            tensor.get_shape() == shape && tensor.is_continuous(),
                        "a kernel was given another tensor than the f32 ", shape, " that it takes");
        return static_cast<const float*>(tensor.data());
    }

    Kernel kernel_;
};

}  // namespace

struct DirectOperator : Operator<Direct, DirectOperator> {
    OPENVINO_OP("DeployDirect", kOpset)
};

struct WinogradOperator : Operator<Winograd, WinogradOperator> {
    OPENVINO_OP("DeployWinograd", kOpset)
};

struct SeparableOperator : Operator<Separable, SeparableOperator> {
    OPENVINO_OP("DeploySeparable", kOpset)
};

struct LabelsOperator : Operator<Labels, LabelsOperator> {
    OPENVINO_OP("DeployLabels", kOpset)
};

}  // namespace deploy

OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>({
    std::make_shared<ov::OpExtension<deploy::DirectOperator>>(),
    std::make_shared<ov::OpExtension<deploy::WinogradOperator>>(),
    std::make_shared<ov::OpExtension<deploy::SeparableOperator>>(),
    std::make_shared<ov::OpExtension<deploy::LabelsOperator>>(),
}));
