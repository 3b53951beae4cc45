// A new compiler's headers call for these, which the libraries of an older Linux lack. With them
// here, a wheel does not need a system as new as the one that built it.
extern "C" {
char __libc_single_threaded = 0;  // 0 is always safe: counts are then atomic
}

namespace std {

[[noreturn]] void __throw_bad_alloc();
[[noreturn]] void __throw_bad_array_new_length() { __throw_bad_alloc(); }

}  // namespace std
