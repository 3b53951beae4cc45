// Work on the threads of the OpenVINO stream that called, and memory for each of them.
#pragma once

#include <functional>

#include "layers.hpp"

namespace deploy {

Index thread_count();

// Each thread gets one stretch of [0, count), and the same one as in the layer before, whose rows
// are still in its cache.
void in_shares(Index count, const std::function<void(Index first, Index last)>& work);

// Each thread takes items as it is free, which suits long ones.
void in_turns(Index count, const std::function<void(Index item)>& work);

enum class Scratch { input, shared_input, weights, sums, kinds };

// This thread's own, aligned, and valid until it asks for that kind again. Its content is stale.
float* scratch(Scratch kind, Index count);

// At least `count` zeros, valid until this thread asks again.
const float* zeros(Index count);

}  // namespace deploy
