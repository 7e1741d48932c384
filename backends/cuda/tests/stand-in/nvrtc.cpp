// Wraps the real NVRTC. Every program is really compiled, but the cubin that comes back is its source, which the
// stand-in driver can run.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

template <class... Arguments> int real(const char* name, Arguments... arguments) {
    static void* library = dlopen(getenv("STAND_IN_NVRTC"), RTLD_NOW);
    if (!library) fprintf(stderr, "stand-in: cannot load NVRTC: %s\n", dlerror()), abort();
    return ((int (*)(Arguments...))dlsym(library, name))(arguments...);
}

struct Program {
    void* real;
    std::string source, image;
};

std::string architecture_option(std::string name) {
    if (name == "newest") {
        int count = 0;
        real("nvrtcGetNumSupportedArchs", &count);
        std::vector<int> known(count);
        real("nvrtcGetSupportedArchs", known.data());
        name = std::to_string(known.back());
    }
    return "--gpu-architecture=sm_" + name;
}

}

extern "C" {

int nvrtcVersion(int* major, int* minor) { return real(__func__, major, minor); }
int nvrtcGetNumSupportedArchs(int* count) { return real(__func__, count); }
int nvrtcGetSupportedArchs(int* list) { return real(__func__, list); }
const char* nvrtcGetErrorString(int status) { return status == 6 ? "NVRTC_ERROR_COMPILATION" : status ? "an error" : "NVRTC_SUCCESS"; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return real(__func__, program->real, size); }
int nvrtcGetProgramLog(Program* program, char* log) { return real(__func__, program->real, log); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return real(__func__, program->real, size); }
int nvrtcGetPTX(Program* program, char* ptx) { return real(__func__, program->real, ptx); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size(), 0; }
int nvrtcGetCUBIN(Program* program, char* image) { return program->image.copy(image, std::string::npos), 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char* name, int count, void* headers, void* names) {
    *program = new Program{nullptr, source, ""};
    return real(__func__, &(*program)->real, source, name, count, headers, names);
}

int nvrtcDestroyProgram(Program** program) {
    const int status = real(__func__, &(*program)->real);
    delete *program;
    return status;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    size_t size = 0;
    if (int status = real(__func__, program->real, count, options)) return status;
    if (real("nvrtcGetCUBINSize", program->real, &size) || size == 0) return 0;

    std::istringstream others(getenv("STAND_IN_ARCHITECTURES") ?: "");
    for (std::string name; others >> name;) {
        const std::string option = architecture_option(name);
        std::vector<const char*> changed(options, options + count);
        for (auto& given : changed) given = strstr(given, "--gpu-architecture") ? option.c_str() : given;
        real("nvrtcDestroyProgram", &program->real);
        real("nvrtcCreateProgram", &program->real, program->source.c_str(), "kernel.cu", 0, nullptr, nullptr);
        if (int status = real(__func__, program->real, count, changed.data())) return status;
    }

    program->image = "// stand-in\n";
    for (int index = 0; index < count; ++index) {
        if (strncmp(options[index], "-D", 2) != 0) continue;
        std::string definition = options[index] + 2;
        if (const size_t equals = definition.find('='); equals != std::string::npos) definition[equals] = ' ';
        program->image += "#define " + definition + "\n";
    }
    program->image += program->source + '\0';
    return 0;
}

}
