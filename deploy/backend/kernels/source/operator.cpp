// The one OpenVINO operator, which stands for any kernel. Only this file depends on OpenVINO.
// One build of it serves many releases, so it may use only the classes that abi.py watches.
#include <array>
#include <atomic>
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/op/op.hpp>
#include <sstream>
#include <stdexcept>

#include "interface.hpp"

// OpenVINO 2026.5 appended these virtual functions to a node. Earlier releases load without them.
asm(".weak _ZN2ov4Node16on_output_accessEm, _ZNK2ov4Node21validate_output_indexEm");
// Likewise from 2026.1. The headers bring in code for ov::Any, which the operator never runs.
asm(".weak _ZN2ov3Any4Base9read_fromERKS1_");

#if _GLIBCXX_RELEASE >= 9  // OpenVINO's headers use these, which an older libstdc++ lacks
template std::basic_ostringstream<char>::basic_ostringstream();
template std::basic_stringstream<char>::basic_stringstream();
#endif

namespace deploy {
namespace {

void require(bool holds, const char* why) {
    if (!holds) throw std::runtime_error(why);
}

struct Offer {
    const DeployKernels* kernels;
    const Offer* earlier;
};

std::atomic<const Offer*> offers;

// A kernel with its settings parsed, which all copies of a node share.
struct Kernel {
    std::string instructions, name, settings;
    const DeployKernels* library = nullptr;
    const void* handle = nullptr;

    ~Kernel() {
        if (handle) library->close(handle);
    }

    void check(const char* fault) const {
        if (fault) throw std::runtime_error(name + ": " + fault);
    }

    // Weights that were packed for another width may have the right size, so a node names its own.
    void open() {
        for (const Offer* offer = offers; offer && !library; offer = offer->earlier) {
            if (instructions == offer->kernels->instructions) library = offer->kernels;
        }
        if (!library) throw std::runtime_error("no kernels are loaded for " + instructions);
        check(library->open(name.c_str(), settings.c_str(), &handle));
    }
};

using Inputs = std::array<DeployTensor, kDeployMostInputs>;

// By name, since their numbers may differ between releases.
const ov::element::Type kTypes[] = {
    {}, ov::element::Type("f32"), ov::element::Type("u8"), ov::element::Type("i32")};

DeployTensor described(const ov::PartialShape& shape) {
    DeployTensor tensor{kDeployOther, shape.rank().is_static() ? int(shape.size()) : -1, {}, {}};
    for (int i = 0; i < tensor.rank && i < kDeployMostAxes; ++i) {
        tensor.sides[i] = shape[i].is_static() ? shape[i].get_length() : -1;
    }
    return tensor;
}

DeployTensor described(const ov::Tensor& given, const ov::PartialShape& expected) {
    const ov::PartialShape shape = given.get_shape();
    require(expected.compatible(shape) && given.is_continuous(),
            "a kernel was given another tensor than it takes");
    DeployTensor tensor = described(shape);
    for (DeployType type : {kDeployF32, kDeployU8, kDeployI32}) {
        if (given.get_element_type() == kTypes[type]) tensor.type = type;
    }
    tensor.values = const_cast<void*>(static_cast<const void*>(given.data()));
    return tensor;
}

ov::PartialShape shape_of(const DeployTensor& tensor) {
    return std::vector<ov::Dimension>(tensor.sides, tensor.sides + tensor.rank);
}

}  // namespace

class Operator : public ov::op::Op {
   public:
    OPENVINO_OP("DeployKernel", "deploy")

    bool visit_attributes(ov::AttributeVisitor& visitor) override {
        const auto next = std::make_shared<Kernel>();
        bool is_same = bool(kernel_);
        for (const auto& [name, field] :
             {std::pair{"instructions", &Kernel::instructions}, std::pair{"kernel", &Kernel::name},
              std::pair{"settings", &Kernel::settings}}) {
            if (kernel_) (*next).*field = (*kernel_).*field;
            visitor.on_attribute(name, (*next).*field);
            is_same = is_same && (*next).*field == (*kernel_).*field;
        }
        if (!is_same) {
            next->open();
            kernel_ = next;
        }
        return true;
    }

    void validate_and_infer_types() override {
        require(bool(kernel_), "it names no kernel");
        require(get_input_size() <= kDeployMostInputs, "it has a wrong number of inputs");
        Inputs inputs;
        for (size_t i = 0; i < get_input_size(); ++i) {
            inputs[i] = described(get_input_partial_shape(i));
        }
        const DeployTensor output = inferred(inputs);
        ov::PartialShape shape = shape_of(output);
        if (shape[0].is_dynamic()) shape[0] = get_input_partial_shape(0)[0];  // with its bounds
        set_output_type(0, kTypes[output.type], shape);
    }

    std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
        const auto copy = std::make_shared<Operator>();
        copy->kernel_ = kernel_;
        copy->set_arguments(inputs);
        copy->constructor_validate_and_infer_types();
        return copy;
    }

    bool has_evaluate() const override { return true; }

    bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& given) const override {
        require(kernel_ && given.size() == get_input_size() && given.size() <= kDeployMostInputs &&
                    outputs.size() == 1,
                "it has a wrong number of tensors");
        Inputs inputs;
        for (size_t i = 0; i < given.size(); ++i) {
            inputs[i] = described(given[i], get_input_partial_shape(i));
        }
        if (!outputs[0].get_size()) {  // OpenVINO could not tell it yet
            outputs[0].set_shape(shape_of(inferred(inputs)).to_shape());
        }
        const DeployTensor output = described(outputs[0], ov::PartialShape::dynamic());
        kernel_->check(
            kernel_->library->run(kernel_->handle, inputs.data(), given.size(), &output));
        return true;
    }

   private:
    DeployTensor inferred(const Inputs& inputs) const {
        DeployTensor output;
        kernel_->check(
            kernel_->library->infer(kernel_->handle, inputs.data(), get_input_size(), &output));
        return output;
    }

    std::shared_ptr<const Kernel> kernel_;
};

}  // namespace deploy

void deploy_offer(const DeployKernels* kernels) {
    deploy::offers = new deploy::Offer{kernels, deploy::offers};
}

OPENVINO_CREATE_EXTENSIONS(
    std::vector<ov::Extension::Ptr>({std::make_shared<ov::OpExtension<deploy::Operator>>()}));
