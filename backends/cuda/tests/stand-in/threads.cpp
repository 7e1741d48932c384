// Runs a grid, one thread at a time. A thread goes on until it has to wait, so lanes drift as far apart as the
// hardware's rules allow, and only a `_sync` function brings them together.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "stand_in.h"

Dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) unsigned char stand_in_shared[SHARED_LIMIT + 256];

namespace {

enum class State { Ready, AtBarrier, AtBallot, AtShuffle, Ended };

// Each thread of a block has a stack of its own, kept from one block to the next.
struct Thread {
    jmp_buf resume;
    bool has_stack;
    State state;
    unsigned mask, from;
    unsigned long long value, result;
};

Thread threads[1024];
unsigned thread_count, current;
jmp_buf scheduler;
const Kernel* running;
void** arguments;

void suspend(State state) {
    threads[current].state = state;
    if (!_setjmp(threads[current].resume)) _longjmp(scheduler, 1);
}

void thread_main() {
    for (;;) running->entry->call(arguments), suspend(State::Ended);
}

void set_thread(unsigned index) {
    current = index;
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
}

[[gnu::noinline]] void resume() {
    if (_setjmp(scheduler)) return;
    if (threads[current].has_stack) _longjmp(threads[current].resume, 1);
    threads[current].has_stack = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = 2 << 20;
    context.uc_stack.ss_sp = mmap(nullptr, 2 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

// Completes the warp operation that a thread waits at, if every lane of its mask has ended or waits at one of the same
// kind with the same mask. They need not be at the same place in the code.
bool complete_warp_operation(unsigned index) {
    const State kind = threads[index].state;
    const unsigned mask = threads[index].mask, first = index / 32 * 32, lanes = std::min(32u, thread_count - first);
    Thread* const warp = threads + first;
    unsigned present = 0, votes = 0;
    for (unsigned lane = 0; lane < lanes; ++lane) {
        if (!(mask >> lane & 1) || warp[lane].state == State::Ended) continue;
        if (warp[lane].state != kind || warp[lane].mask != mask) return false;
        present |= 1u << lane, votes |= unsigned(warp[lane].value != 0) << lane;
    }
    for (unsigned lane = 0; lane < lanes; ++lane) {
        if (!(present >> lane & 1)) continue;
        const unsigned from = warp[lane].from % 32;
        warp[lane].result = kind == State::AtBallot ? votes : present >> from & 1 ? warp[from].value : 0xdeadbeefdeadbeef;
        warp[lane].state = State::Ready;
    }
    return true;
}

void run_block_together() {
    for (unsigned index = 0; index < thread_count; ++index) threads[index].state = State::Ready;
    for (;;) {
        bool is_waiting = false, has_moved = false;
        // From the last thread to the first, as code that lacks a barrier often works in the other order.
        for (unsigned index = thread_count; index-- > 0;) {
            if (threads[index].state == State::Ready) set_thread(index), resume();
        }
        for (unsigned index = 0; index < thread_count; ++index) {
            if (threads[index].state != State::AtBallot && threads[index].state != State::AtShuffle) continue;
            is_waiting = true, has_moved |= complete_warp_operation(index);
        }
        if (has_moved) continue;
        require(!is_waiting, "a warp operation waits for lanes that can never come, which would hang a GPU");
        for (unsigned index = 0; index < thread_count; ++index) {
            if (threads[index].state == State::AtBarrier) threads[index].state = State::Ready, has_moved = true;
        }
        if (!has_moved) return;
    }
}

unsigned long long exchange(State kind, unsigned mask, unsigned long long value, unsigned from) {
    require(mask >> current % 32 & 1, "a lane made a warp operation with a mask that leaves it out");
    Thread& thread = threads[current];
    thread.mask = mask, thread.value = value, thread.from = from;
    suspend(kind);
    return thread.result;
}

}

void stand_in_barrier() { suspend(State::AtBarrier); }
unsigned stand_in_ballot(unsigned mask, bool vote) { return exchange(State::AtBallot, mask, vote, 0); }

unsigned long long stand_in_shuffle(unsigned mask, unsigned long long value, unsigned from) {
    return exchange(State::AtShuffle, mask, value, from);
}

void run_grid(const Kernel& kernel, Dim3 grid, Dim3 block, unsigned shared_bytes, void** parameters) {
    running = &kernel, arguments = parameters, gridDim = grid, blockDim = block, thread_count = block.x * block.y * block.z;
    for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z) {
        for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
            for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
                memset(stand_in_shared, 0xcd, shared_bytes + 16);
                if (kernel.cooperates) run_block_together();
                else for (unsigned index = 0; index < thread_count; ++index) set_thread(index), kernel.entry->call(parameters);
                const unsigned char* const past = stand_in_shared + shared_bytes;
                require(std::count(past, past + 16, 0xcd) == 16, "a kernel wrote past its shared memory");
            }
        }
    }
}
