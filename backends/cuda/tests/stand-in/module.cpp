// Compiles CUDA C++ for the host. Undefined behaviour in it traps, where a GPU's compiler might have let it pass.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "stand_in.h"

namespace {

using std::string;

// Calls `visit` with the position after each `marker`. It may change the text from the marker on.
template <class Visit> void for_each(const string& text, const string& marker, Visit visit) {
    for (size_t at = text.find(marker); at != string::npos; at = text.find(marker, at + 1)) visit(at + marker.size());
}

string word_before(const string& text, size_t end) {
    end = text.find_last_not_of(" \n", end - 1) + 1;
    const size_t start = text.find_last_of(" \n", end - 1) + 1;
    return text.substr(start, end - start);
}

// `asm("a.b %0, %1;" : "=r"(x) : "f"(y))` becomes `ptx_a_b(x, y)`.
void replace_assembly(string& source) {
    for_each(source, "asm(\"", [&](size_t at) {
        string call = "ptx_" + source.substr(at, source.find(' ', at) - at), operands;
        std::replace(call.begin(), call.end(), '.', '_');
        const size_t start = at - 5, end = source.find("));", at) + 2;
        const string statement = source.substr(start, end - start);
        for_each(statement, "\"(", [&](size_t name) { operands += "," + statement.substr(name, statement.find(')', name) - name); });
        source.replace(start, end - start, call + "(" + operands.substr(1) + ")");
    });
}

// `extern __shared__ T name[];` becomes a pointer to the block's memory.
void replace_dynamic_shared(string& source) {
    const string marker = "extern __shared__ ";
    for_each(source, marker, [&](size_t at) {
        const size_t start = at - marker.size(), brackets = source.find("[]", at);
        const string name = word_before(source, brackets), type = source.substr(at, brackets - name.size() - at);
        source.replace(start, brackets + 2 - start, "static auto* const " + name + " = (" + type + "*)stand_in_shared");
    });
}

}

bool load_code(const char* image, Code& code) {
    const string source = image;
    if (source.rfind("// stand-in\n", 0) != 0) {
        for_each(source, ".entry ", [&](size_t at) { code.kernels.push_back({word_before(source, source.find('(', at)), nullptr, 1024, false}); });
        return source.find(".version") != string::npos;
    }

    const bool cooperates = source.find("_sync") != string::npos;
    for_each(source, "\"C\" __global__ void ", [&](size_t at) {
        unsigned max_threads = 1024;
        if (sscanf(source.c_str() + at, "__launch_bounds__(%u)", &max_threads) == 1) at = source.find(')', at);
        code.kernels.push_back({word_before(source, source.find('(', at)), nullptr, max_threads, cooperates});
    });
    code.source = source;
    return true;
}

void compile_code(Code& code) {
    string source = code.source, entries = "\n";
    if (source.empty()) return;
    for (const Kernel& kernel : code.kernels) {
        entries += "extern \"C\" const StandInEntry entry_" + kernel.name + " = StandIn<" + kernel.name + ">::entry;\n";
    }
    replace_assembly(source);
    replace_dynamic_shared(source);

    // Kernels link to nothing, and find this library and the C library's maths among the global ones.
    static void* const self = dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    static void* const maths = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
    static std::atomic<int> count;
    const string file = std::to_string(getpid()) + "-" + std::to_string(count++) + ".so";
    const string command =
        "g++ -std=c++17 -w -pipe -fPIC -shared -nostdlib -fno-exceptions -fno-asynchronous-unwind-tables -ffp-contract=off "
        "-fsanitize=alignment,bool,float-cast-overflow,integer-divide-by-zero,shift,signed-integer-overflow "
        "-fsanitize-undefined-trap-on-error -include \"$STAND_IN_SOURCE/builtins.h\" -x c++ - -o \"$STAND_IN_BUILT\"/" + file;
    FILE* const compiler = popen(command.c_str(), "we");
    require(self && maths && compiler, "the stand-in could not start g++");
    fputs((source + entries).c_str(), compiler);
    require(pclose(compiler) == 0, "g++ refused a kernel that NVRTC took");

    const string path = getenv("STAND_IN_BUILT") + ("/" + file);
    code.library = dlopen(path.c_str(), RTLD_NOW);
    unlink(path.c_str());
    if (!code.library) violation(dlerror());
    for (Kernel& kernel : code.kernels) kernel.entry = (const StandInEntry*)dlsym(code.library, ("entry_" + kernel.name).c_str());
}
