// All that OpenVINO's operator knows of the kernels. It is plain C, so that the two need share
// neither a compiler nor a layout of std::string.
#pragma once

#include <cstdint>

extern "C" {

enum { kDeployMostInputs = 4, kDeployMostAxes = 4 };

enum DeployType : std::int32_t { kDeployOther, kDeployF32, kDeployU8, kDeployI32 };

struct DeployTensor {
    DeployType type;
    std::int32_t rank;                    // -1 while it is unknown
    std::int64_t sides[kDeployMostAxes];  // likewise
    void* values;
};

// Each function gives null, or else what is wrong, in words that last until the thread's next call.
// Any number of threads may use one kernel at once.
struct DeployKernels {
    const char* instructions;
    const char* (*open)(const char* name, const char* settings, const void** kernel);
    void (*close)(const void* kernel);
    // Tells the output's type and shape, as far as the inputs' shapes are known.
    const char* (*infer)(const void* kernel, const DeployTensor* inputs, std::int64_t count,
                         DeployTensor* output);
    const char* (*run)(const void* kernel, const DeployTensor* inputs, std::int64_t count,
                       const DeployTensor* output);
};

__attribute__((visibility("default"))) const DeployKernels* deploy_kernels();

// The operator's side: from here on, nodes may name these kernels.
__attribute__((visibility("default"))) void deploy_offer(const DeployKernels* kernels);
}
