// Work on the threads of the OpenVINO stream that called, and memory for each of them.
#pragma once

#include <functional>

#include "layers.hpp"

namespace deploy {

Index thread_count();

struct Stretch {
    Index first, count;  // a count of 0: there is no more
};

// Gives a thread its next stretch of work.
using Next = std::function<Stretch()>;

// Shares [0, count) out, at most `step` at a time. A thread starts on the same share as in the
// layer before, whose rows are still in its cache, and then helps the slower ones with theirs.
void in_shares(Index count, Index step, const std::function<void(const Next&)>& work);

// The same, for work that keeps nothing from one stretch to the next.
void in_stretches(Index count, Index step, const std::function<void(Stretch)>& work);

enum class Scratch { input, shared_input, weights, sums, bytes, kinds };

// This thread's own, aligned, and valid until it asks for that kind again. Its content is stale.
float* scratch(Scratch kind, Index count);

// At least `count` zeros, valid until this thread asks again.
const float* zeros(Index count);

}  // namespace deploy
