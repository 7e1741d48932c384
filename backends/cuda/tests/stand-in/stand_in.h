// What the parts of the stand-in driver share.
#pragma once

#include <string>
#include <vector>

#include "abi.h"

// The most shared memory in a block.
constexpr unsigned SHARED_LIMIT = 227 << 10;

// Ends the process: the program did something that NVIDIA's documents forbid, or that would hang a GPU.
[[noreturn]] void violation(const std::string& rule);

inline void require(bool is_kept, const char* rule) {
    if (!is_kept) violation(rule);
}

struct Kernel {
    std::string name;
    // Null for PTX, which the stand-in can load but not run.
    const StandInEntry* entry;
    unsigned max_threads;
    // Whether its threads wait for each other.
    bool cooperates;
};

struct Code {
    // Empty for PTX.
    std::string source;
    void* library = nullptr;
    std::vector<Kernel> kernels;
};

// Finds the kernels in what `nvrtc.cpp` gave as a cubin. False if it is neither that nor PTX.
bool load_code(const char* image, Code& code);

// Gives the kernels their entries. It is slow, so it waits for a module's first launch.
void compile_code(Code& code);

void run_grid(const Kernel& kernel, Dim3 grid, Dim3 block, unsigned shared_bytes, void** parameters);
