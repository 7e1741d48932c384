// A stand-in for NVIDIA's driver library, for Umbel's tests: see `run`. It has the functions that Umbel calls, and ends
// the process when one of their documented rules is broken.
//
// It is as asynchronous as the rules allow. Work runs only when something waits for it, and a free as soon as its own
// stream lets it. So a missing wait shows as stale data, or as a use after free, every time.

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "stand_in.h"

void violation(const std::string& rule) {
    fprintf(stderr, "CUDA stand-in: %s\n", rule.c_str());
    abort();
}

namespace {

using Address = unsigned long long;
using Clock = std::chrono::steady_clock;

enum Status { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_PTX = 218, NOT_FOUND = 500, NOT_READY = 600, NOT_SUPPORTED = 801 };

constexpr size_t MEMORY = size_t(8) << 30, GUARD = 256;
constexpr unsigned char POISON = 0xcd;

struct Context {
    int shares = 0, objects = 0;
    size_t used = 0;
};

Context contexts[8];
thread_local std::vector<Context*> context_stack;
std::mutex everything;
bool is_started = false;

int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

void check_device(int device) {
    require(is_started, "a call came before cuInit");
    require(device >= 0 && device < setting("STAND_IN_DEVICES", 2), "there is no such device");
}

// Begins each call that needs a context.
struct Call {
    std::lock_guard<std::mutex> turn{everything};
    Call() { require(!context_stack.empty() && context_stack.back()->shares > 0, "a call came with no current context"); }
};

// Something that a handle names.
struct Object {
    static inline std::set<const Object*> alive;
    Context* const context = context_stack.back();
    Object() { alive.insert(this), ++context->objects; }
    virtual ~Object() { alive.erase(this), --context->objects; }
};

template <class T> T& get(T* handle) {
    require(Object::alive.count(handle) && dynamic_cast<T*>((Object*)handle), "a handle is null, destroyed or of another kind");
    require(handle->context == context_stack.back(), "a handle is not of the current context");
    return *handle;
}

struct Queue {
    std::deque<std::function<void()>> work;
    size_t done = 0;

    size_t end() const { return done + work.size(); }

    void run_to(size_t position) {
        while (done < position) {
            const auto next = std::move(work.front());
            work.pop_front(), next(), ++done;
        }
    }
};

struct Stream : Object {
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

struct Event : Object {
    bool is_timed;
    std::shared_ptr<Queue> queue;
    size_t position = 0;
    std::shared_ptr<Clock::time_point> time;
};

struct Pool : Object {
    int allocations = 0;
};

struct Function : Object {
    struct Module* module;
    const Kernel* kernel;
    unsigned shared_limit = 48 << 10;
};

struct Module : Object {
    Code code;
    std::once_flag compiled;
    std::vector<std::unique_ptr<Function>> functions;
};

struct Allocation {
    size_t size;
    // Null for pinned host memory.
    Pool* pool;
    // Whether its stream has come to the allocation.
    bool is_ready;
};

std::map<Address, Allocation> allocations;

// Checks a range at the moment when it is used.
void* access(Address address, size_t size, bool is_on_device) {
    auto found = allocations.upper_bound(address);
    require(found != allocations.begin(), "memory was used that is freed, or is not the driver's");
    const auto& [start, allocation] = *--found;
    require(address + size <= start + allocation.size, "memory was used that is freed, or is past an allocation's end");
    require(allocation.is_ready, "memory was used before its stream had allocated it");
    require((allocation.pool != nullptr) == is_on_device, "a copy mixed up device memory and pinned memory");
    return (void*)address;
}

// Memory is not zero, and has guards at both ends.
Address allocate(size_t size, Pool* pool) {
    auto* const bytes = (unsigned char*)aligned_alloc(GUARD, (size / GUARD + 3) * GUARD);
    memset(bytes, POISON, GUARD + std::min<size_t>(size, 1 << 20)), memset(bytes + GUARD + size, POISON, GUARD);
    allocations[Address(bytes + GUARD)] = {size, pool, pool == nullptr};
    return Address(bytes + GUARD);
}

void release(Address address, bool is_on_device) {
    require(allocations.count(address), "a free was not of the start of an allocation");
    const auto [size, pool, is_ready] = allocations[address];
    auto* const bytes = (unsigned char*)access(address, size, is_on_device);
    const size_t intact = std::count(bytes - GUARD, bytes, POISON) + std::count(bytes + size, bytes + size + GUARD, POISON);
    require(intact == 2 * GUARD, "something wrote just outside an allocation");
    if (pool) --pool->allocations, pool->context->used -= size;
    allocations.erase(address), free(bytes - GUARD);
}

int enqueue(Stream* stream, std::function<void()> work) {
    Queue& queue = *get(stream).queue;
    queue.work.push_back(std::move(work));
    // A real stream's queue is bounded too.
    if (queue.work.size() > 1024) queue.run_to(queue.done + 1);
    return SUCCESS;
}

int copy(Address to, bool to_device, Address from, bool from_device, size_t size, Stream* stream) {
    Call call;
    require(to + size <= from || from + size <= to, "a copy's ranges overlap");
    return enqueue(stream, [=] { memcpy(access(to, size, to_device), access(from, size, from_device), size); });
}

// The kind of allocation, then of handle, then of location, and the ordinal: how a pool's and a mapping's properties start.
void check_properties(const int* properties) {
    require(properties[0] == 1 && properties[1] == 0 && properties[2] == 1, "memory's properties are not those of a device");
    check_device(properties[3]);
}

using Work = std::function<void()>;

struct {
    size_t launches = 0, waits = 0, instantiations = 0, updates = 0, graph_launches = 0;
    // Those that kernels were launched on.
    std::set<Stream*> streams;
} counts;

struct KernelNode {
    Function* function;
    unsigned grid[3], block[3], shared;
    void **parameters, **extra;
    void *kernel, *context;
};

// Checks a launch, and gives its work, or none for PTX. It takes the lock itself.
Work launch(const KernelNode& node) {
    Function* const function = node.function;
    Module* const module = (Call(), get(function).module);
    std::call_once(module->compiled, compile_code, module->code);
    Call call;
    const Kernel& kernel = *get(function).kernel;
    const unsigned x = node.grid[0], y = node.grid[1], z = node.grid[2], shared = node.shared;
    const unsigned width = node.block[0], height = node.block[1], depth = node.block[2];
    require(x - 1 < 0x7fffffff && y - 1 < 65535 && z - 1 < 65535, "a grid is empty or too large");
    require(width - 1 < 1024 && height - 1 < 1024 && depth - 1 < 64, "a block is empty or too large on an axis");
    require(width * height * depth <= kernel.max_threads, "a block has more threads than its kernel allows");
    require(shared <= function->shared_limit, "a launch has more shared memory than its kernel allows");
    require(!node.extra && !node.kernel && !node.context, "the stand-in takes only a function and a list of parameters");
    if (!kernel.entry) return nullptr;

    // The values are copied now, and the memory that they point to is needed later.
    std::vector<std::vector<char>> values;
    size_t total = 0;
    for (unsigned index = 0; index < kernel.entry->count; ++index) {
        values.emplace_back((char*)node.parameters[index], (char*)node.parameters[index] + kernel.entry->sizes[index]);
        total += values.back().size();
    }
    require(total <= (setting("STAND_IN_DRIVER", 13000) >= 12010 ? 32764 : 4096), "a launch's parameters are too large");
    return [=, &kernel]() mutable {
        require(Object::alive.count(function), "a module was unloaded before its launch had run");
        std::vector<void*> pointers;
        for (auto& value : values) {
            if (kernel.entry->is_pointer[pointers.size()]) access(*(Address*)value.data(), 0, true);
            pointers.push_back(value.data());
        }
        run_grid(kernel, {x, y, z}, {width, height, depth}, shared, pointers.data());
    };
}

struct CopyNode {
    struct {
        size_t x, y, z, level;
        unsigned kind;
        void* host;
        Address device;
        void *array, *reserved;
        size_t pitch, height;
    } from, to;
    size_t width, height, depth;
};

Work copy_work(const CopyNode& copy, Context* context) {
    require(context == context_stack.back(), "a node is not of the current context");
    for (const auto& side : {copy.from, copy.to}) {
        require(side.kind == 2 && !side.level && !side.reserved, "a copy node's side is not plain device memory");
        require(!side.x && !side.y && !side.z, "the stand-in's copy nodes have no offsets");
        require(!side.pitch || side.pitch >= copy.width, "a copy node's pitch is less than its width");
        access(side.device, copy.width, true);
    }
    const Address to = copy.to.device, from = copy.from.device;
    const size_t size = copy.width;
    require(size > 0 && copy.height == 1 && copy.depth == 1, "a copy node is empty, or has more than one axis");
    require(to + size <= from || from + size <= to, "a copy's ranges overlap");
    return [=] { memcpy(access(to, size, true), access(from, size, true), size); };
}

struct SetNode {
    Address to;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height;
};

Work set_work(SetNode set, Context* context) {
    require(context == context_stack.back(), "a node is not of the current context");
    require(set.element_size == 1 && set.width > 0 && set.height == 1, "a memset node is empty, or is not one row of bytes");
    access(set.to, set.width, true);
    return [=] { memset(access(set.to, set.width, true), set.value, set.width); };
}

struct Node : Object {
    enum Kind { EMPTY, KERNEL, COPY, SET } kind;
    struct Graph* graph;
    size_t index;
    std::set<size_t> after;
    Work work;
    Function* function = nullptr;
};

struct Graph : Object {
    std::vector<std::unique_ptr<Node>> nodes;
};

struct Executable : Object {
    Graph* graph;
    std::vector<size_t> order;
    std::vector<Work> work;
    // The end of its last launch.
    std::shared_ptr<Queue> queue;
    size_t position = 0;
};

int add_node(Node** node, Graph* graph, Node* const* after, size_t count, Node::Kind kind, Work work) {
    std::set<size_t> earlier;
    for (size_t index = 0; index < count; ++index) {
        require(get(after[index]).graph == graph, "a node depends on one of another graph");
        require(earlier.insert(after[index]->index).second, "a node's dependencies have a duplicate");
    }
    Node& added = *get(graph).nodes.emplace_back(*node = new Node);
    return added.kind = kind, added.graph = graph, added.index = graph->nodes.size() - 1, added.after = earlier, added.work = work, SUCCESS;
}

int set_node(Executable* executable, Node* node, Node::Kind kind, Work work) {
    require(get(node).graph == get(executable).graph && node->index < executable->work.size(), "a node is not of the graph that was instantiated");
    require(node->kind == kind, "a node was given the parameters of another kind");
    return executable->work[node->index] = work, ++counts.updates, SUCCESS;
}

}

extern "C" {

int cuDriverGetVersion(int* version) { return *version = setting("STAND_IN_DRIVER", 13000), SUCCESS; }

int cuGetErrorString(int status, const char** text) {
    *text = status == NO_DEVICE ? "no CUDA-capable device is detected" : status == NOT_SUPPORTED ? "the stand-in cannot run PTX" : "an error";
    return SUCCESS;
}

int cuInit(unsigned flags) {
    std::lock_guard turn(everything);
    require(flags == 0, "cuInit takes no flags");
    is_started = setting("STAND_IN_DEVICES", 2) > 0;
    return is_started ? SUCCESS : NO_DEVICE;
}

int cuDeviceGetCount(int* count) { return check_device(0), *count = setting("STAND_IN_DEVICES", 2), SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return check_device(ordinal), *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int size, int device) { return check_device(device), snprintf(name, size, "test stand-in, not a GPU"), SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return check_device(device), *bytes = MEMORY, SUCCESS; }
int cuMemGetAllocationGranularity(size_t* bytes, const int* properties, int) { return check_properties(properties), *bytes = 2 << 20, SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    static const std::map<int, int> known = {
        {1, 1024} /* threads in a block */, {10, 32} /* warp size */, {16, 4} /* multiprocessors */, {18, 0} /* integrated */,
        {75, 9}, {76, 0} /* compute capability */, {97, SHARED_LIMIT}, {115, 1} /* memory pools */,
    };
    return check_device(device), *value = known.at(attribute), SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
    std::lock_guard turn(everything);
    return check_device(device), ++(*context = &contexts[device])->shares, SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    std::lock_guard turn(everything);
    Context& context = contexts[device];
    require(context.shares-- > 0, "a context was released more often than it was retained");
    require(context.shares > 0 || (context.objects == 0 && context.used == 0), "a context was released with things left in it");
    return SUCCESS;
}

int cuCtxPushCurrent_v2(Context* context) {
    std::lock_guard turn(everything);
    require(context && context->shares > 0, "a context that is not retained was made current");
    return context_stack.push_back(context), SUCCESS;
}

int cuCtxPopCurrent_v2(Context** context) {
    require(!context_stack.empty(), "a context was popped that was never pushed");
    return *context = context_stack.back(), context_stack.pop_back(), SUCCESS;
}

int cuCtxGetCurrent(Context** context) { return *context = context_stack.empty() ? nullptr : context_stack.back(), SUCCESS; }

int cuStreamCreate(Stream** stream, unsigned) {
    Call call;
    return *stream = new Stream, SUCCESS;
}

int cuStreamSynchronize(Stream* stream) {
    Call call;
    return get(stream).queue->run_to(stream->queue->end()), SUCCESS;
}

int cuStreamQuery(Stream* stream) {
    Call call;
    return get(stream).queue->work.empty() ? SUCCESS : NOT_READY;
}

int cuStreamDestroy_v2(Stream* stream) {
    Call call;
    return get(stream).queue->run_to(stream->queue->end()), delete stream, SUCCESS;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    Call call;
    require(get(event).queue != nullptr, "a stream waits for an event that was never recorded");
    ++counts.waits;
    return enqueue(stream, [queue = event->queue, position = event->position] { queue->run_to(position); });
}

int cuEventCreate(Event** event, unsigned flags) {
    Call call;
    return *event = new Event, (*event)->is_timed = !(flags & 2), SUCCESS;
}

int cuEventRecord(Event* event, Stream* stream) {
    Call call;
    get(event).time = std::make_shared<Clock::time_point>();
    enqueue(stream, [time = event->time] { *time = Clock::now(); });
    return event->queue = stream->queue, event->position = stream->queue->end(), SUCCESS;
}

int cuEventSynchronize(Event* event) {
    Call call;
    require(get(event).queue != nullptr, "the host waits for an event that was never recorded");
    return event->queue->run_to(event->position), SUCCESS;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    Call call;
    for (Event* event : {start, end}) {
        require(get(event).is_timed && event->queue && event->queue->done >= event->position, "an event has no time yet");
    }
    return *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count(), SUCCESS;
}

int cuEventDestroy_v2(Event* event) {
    Call call;
    return delete &get(event), SUCCESS;
}

int cuMemPoolCreate(Pool** pool, const int* properties) {
    Call call;
    check_properties(properties);
    require(&contexts[properties[3]] == context_stack.back(), "a pool is of another device than its context");
    return *pool = new Pool, SUCCESS;
}

int cuMemPoolSetAttribute(Pool* pool, int attribute, const void* value) {
    Call call;
    return get(pool), require(attribute == 4 && value, "a pool's attribute is not its release threshold"), SUCCESS;
}

int cuMemPoolTrimTo(Pool* pool, size_t) {
    Call call;
    return get(pool), SUCCESS;
}

int cuMemPoolDestroy(Pool* pool) {
    Call call;
    return require(get(pool).allocations == 0, "a pool was destroyed with memory that was never freed"), delete pool, SUCCESS;
}

int cuMemAllocFromPoolAsync(Address* address, size_t size, Pool* pool, Stream* stream) {
    Call call;
    require(size > 0, "an allocation is empty");
    if (size > MEMORY - get(pool).context->used) return OUT_OF_MEMORY;
    ++pool->allocations, pool->context->used += size, *address = allocate(size, pool);
    return enqueue(stream, [address = *address] { allocations.at(address).is_ready = true; });
}

int cuMemFreeAsync(Address address, Stream* stream) {
    Call call;
    enqueue(stream, [=] { release(address, true); });
    return stream->queue->run_to(stream->queue->end()), SUCCESS;
}

int cuMemHostAlloc(Address* address, size_t size, unsigned) {
    Call call;
    return ++context_stack.back()->objects, *address = allocate(size, nullptr), SUCCESS;
}

int cuMemFreeHost(Address address) {
    Call call;
    return --context_stack.back()->objects, release(address, false), SUCCESS;
}

int cuMemcpyHtoDAsync_v2(Address to, Address from, size_t size, Stream* stream) { return copy(to, true, from, false, size, stream); }
int cuMemcpyDtoHAsync_v2(Address to, Address from, size_t size, Stream* stream) { return copy(to, false, from, true, size, stream); }
int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, Stream* stream) { return copy(to, true, from, true, size, stream); }

int cuMemsetD8Async(Address address, unsigned char value, size_t size, Stream* stream) {
    Call call;
    return enqueue(stream, [=] { memset(access(address, size, true), value, size); });
}

int cuModuleLoadDataEx(Module** module, const char* image, unsigned, void*, void*) {
    Code code;
    require(Address(image) % 8 == 0, "a cubin is not aligned");
    if (!load_code(image, code)) return INVALID_PTX;
    Call call;
    return *module = new Module, (*module)->code = code, SUCCESS;
}

int cuModuleUnload(Module* module) {
    Call call;
    if (get(module).code.library) dlclose(module->code.library);
    return delete module, SUCCESS;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    Call call;
    for (const Kernel& kernel : get(module).code.kernels) {
        if (kernel.name != name) continue;
        module->functions.emplace_back(*function = new Function);
        return (*function)->module = module, (*function)->kernel = &kernel, SUCCESS;
    }
    return NOT_FOUND;
}

int cuFuncGetAttribute(int* value, int attribute, Function* function) {
    Call call;
    require(attribute <= 1, "the stand-in knows only a function's most threads and its fixed shared memory");
    return *value = attribute == 0 ? get(function).kernel->max_threads : 0, SUCCESS;
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
    Call call;
    require(attribute == 8 && unsigned(value) <= SHARED_LIMIT, "a function asks for more shared memory than there is");
    return get(function).shared_limit = value, SUCCESS;
}

int cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Function* function, void*, size_t, int limit) {
    Call call;
    return *threads = std::min<int>(get(function).kernel->max_threads, limit ?: 1024), *blocks = 4 * 2048 / *threads, SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned shared, Stream* stream, void** parameters, void** extra) {
    const Work work = launch({function, {x, y, z}, {width, height, depth}, shared, parameters, extra, nullptr, nullptr});
    Call call;
    return work ? (++counts.launches, counts.streams.insert(stream), enqueue(stream, work)) : NOT_SUPPORTED;
}

int cuGraphCreate(Graph** graph, unsigned flags) {
    Call call;
    return require(flags == 0, "cuGraphCreate takes no flags"), *graph = new Graph, SUCCESS;
}

int cuGraphDestroy(Graph* graph) {
    Call call;
    return delete &get(graph), SUCCESS;
}

int cuGraphAddEmptyNode(Node** node, Graph* graph, Node* const* after, size_t count) {
    Call call;
    return add_node(node, graph, after, count, Node::EMPTY, [] {});
}

int cuGraphAddKernelNode_v2(Node** node, Graph* graph, Node* const* after, size_t count, const KernelNode* parameters) {
    const Work work = launch(*parameters);
    Call call;
    if (!work) return NOT_SUPPORTED;
    return add_node(node, graph, after, count, Node::KERNEL, work), (*node)->function = parameters->function, SUCCESS;
}

int cuGraphAddMemcpyNode(Node** node, Graph* graph, Node* const* after, size_t count, const CopyNode* copy, Context* context) {
    Call call;
    return add_node(node, graph, after, count, Node::COPY, copy_work(*copy, context));
}

int cuGraphAddMemsetNode(Node** node, Graph* graph, Node* const* after, size_t count, const SetNode* set, Context* context) {
    Call call;
    return add_node(node, graph, after, count, Node::SET, set_work(*set, context));
}

int cuGraphInstantiateWithFlags(Executable** executable, Graph* graph, unsigned long long flags) {
    Call call;
    require(flags == 0, "the stand-in knows no flags of an instantiation");
    *executable = new Executable, (*executable)->graph = &get(graph), ++counts.instantiations;
    // The newest node that may run goes first, so that a missing edge shows.
    std::vector<size_t> obstacles;
    std::vector<std::vector<size_t>> followers(graph->nodes.size());
    std::set<size_t> ready;
    for (const auto& node : graph->nodes) {
        obstacles.push_back(node->after.size()), (*executable)->work.push_back(node->work);
        for (size_t earlier : node->after) followers[earlier].push_back(node->index);
        if (node->after.empty()) ready.insert(node->index);
    }
    while (!ready.empty()) {
        const size_t next = ready.extract(--ready.end()).value();
        (*executable)->order.push_back(next);
        for (size_t follower : followers[next]) {
            if (--obstacles[follower] == 0) ready.insert(follower);
        }
    }
    return SUCCESS;
}

int cuGraphExecKernelNodeSetParams_v2(Executable* executable, Node* node, const KernelNode* parameters) {
    const Work work = launch(*parameters);
    Call call;
    set_node(executable, node, Node::KERNEL, work);
    // Drivers allow another function only under conditions that Umbel does not check.
    return require(node->function == parameters->function, "a node was given another function"), SUCCESS;
}

int cuGraphExecMemcpyNodeSetParams(Executable* executable, Node* node, const CopyNode* copy, Context* context) {
    Call call;
    return set_node(executable, node, Node::COPY, copy_work(*copy, context));
}

int cuGraphExecMemsetNodeSetParams(Executable* executable, Node* node, const SetNode* set, Context* context) {
    Call call;
    return set_node(executable, node, Node::SET, set_work(*set, context));
}

// A launch keeps the parameters of this moment, follows the last launch on any stream, and outlives the executable.
int cuGraphLaunch(Executable* executable, Stream* stream) {
    Call call;
    enqueue(stream, [was = get(executable).queue, position = executable->position, order = executable->order, work = executable->work] {
        if (was) was->run_to(position);
        for (size_t index : order) work[index]();
    });
    return executable->queue = stream->queue, executable->position = stream->queue->end(), ++counts.graph_launches, SUCCESS;
}

int cuGraphExecDestroy(Executable* executable) {
    Call call;
    return delete &get(executable), SUCCESS;
}

// For tests, and no function of the driver: what has been counted since the last call.
void stand_in_take_counts(size_t* out) {
    std::lock_guard turn(everything);
    const size_t all[] = {counts.launches, counts.streams.size(), counts.waits, counts.instantiations, counts.updates, counts.graph_launches};
    std::copy(std::begin(all), std::end(all), out), counts = {};
}

}
