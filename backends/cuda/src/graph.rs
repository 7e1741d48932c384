//! A recorded graph as a CUDA graph. It is built at the first replay, and after that only the nodes whose arguments
//! have changed are set again. Every function needs the context to be current.

use std::{mem, ptr, sync::Arc};

use cudarc::driver::sys;
use smallvec::SmallVec;
use umbel_backend::{Command, Dispatch, Order, Result, Shader};

use crate::{
    driver::{Context, Handle, Queue, call},
    memory::{CudaBuffer, Pool, use_binding},
    shader::CudaShader,
    staging::Staging,
};

/// The stream that a graph is about to run on.
pub(crate) struct Launcher<'a> {
    pub queue: &'a Arc<Queue>,
    pub pool: &'a Arc<Pool>,
    pub staging: &'a mut Staging,
    /// The address of its fault record.
    pub fault: u64,
}

/// A command with its resources as addresses.
pub(crate) enum Resolved<'a> {
    Kernel { dispatch: &'a Dispatch<'a>, shader: &'a CudaShader, addresses: SmallVec<[u64; 8]> },
    Write { to: u64, bytes: &'a [u8] },
    Copy { from: u64, to: u64, size: usize },
    Clear { to: u64, size: usize },
}

impl<'a> Resolved<'a> {
    /// The resources are not freed until `queue` is done with them.
    pub fn of(command: &'a Command<'a>, queue: &Arc<Queue>) -> Result<Self> {
        Ok(match command {
            Command::Dispatch(dispatch) => {
                let addresses = dispatch.bindings.iter().map(|binding| Ok(use_binding(binding, queue)?.0));
                let addresses = addresses.collect::<Result<_>>()?;
                Self::Kernel { dispatch, shader: CudaShader::of(dispatch.shader)?, addresses }
            }
            Command::Write(to, bytes) => {
                use_binding(to, queue).map(|(to, size)| Self::Write { to, bytes: &bytes[..size] })?
            }
            Command::Copy { from, to } => {
                let ((from, size), (to, _)) = (use_binding(from, queue)?, use_binding(to, queue)?);
                Self::Copy { from, to, size }
            }
            Command::Clear(to) => use_binding(to, queue).map(|(to, size)| Self::Clear { to, size })?,
        })
    }

    /// Whether it is a transfer of no bytes, which the driver refuses.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Write { bytes: [], .. } | Self::Copy { size: 0, .. } | Self::Clear { size: 0, .. })
    }
}

/// What a node was last set to.
enum Setting {
    Kernel {
        _shader: Arc<dyn Shader>,
        entry: usize,
        size: [u32; 3],
        arguments: Vec<u8>,
        addresses: Vec<u64>,
        fault: u64,
    },
    /// A copy from a buffer that holds the bytes.
    Write {
        to: u64,
        bytes: Vec<u8>,
        from: CudaBuffer,
    },
    Copy {
        from: u64,
        to: u64,
        size: usize,
    },
    Clear {
        to: u64,
        size: usize,
    },
}

struct Node {
    /// A dispatch past CUDA's grid has several, each after the one before.
    parts: SmallVec<[Handle<sys::CUgraphNode_st>; 1]>,
    index: u32,
    after: Vec<u32>,
    setting: Setting,
}

pub(crate) struct CudaGraph {
    context: Arc<Context>,
    /// It names the nodes of `executable`, so it has to live as long.
    graph: Handle<sys::CUgraph_st>,
    executable: Option<Handle<sys::CUgraphExec_st>>,
    nodes: Vec<Node>,
}

fn copy_node(from: u64, to: u64, size: usize) -> sys::CUDA_MEMCPY3D {
    let device = sys::CUmemorytype::CU_MEMORYTYPE_DEVICE;
    let mut copy = mem::MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
    // SAFETY: zero is a valid value of each field but the two kinds of memory.
    let zeros = unsafe {
        (&raw mut (*copy.as_mut_ptr()).srcMemoryType).write(device);
        (&raw mut (*copy.as_mut_ptr()).dstMemoryType).write(device);
        copy.assume_init()
    };
    sys::CUDA_MEMCPY3D { srcDevice: from, dstDevice: to, WidthInBytes: size, Height: 1, Depth: 1, ..zeros }
}

fn clear_node(to: u64, size: usize) -> sys::CUDA_MEMSET_NODE_PARAMS {
    sys::CUDA_MEMSET_NODE_PARAMS { dst: to, pitch: 0, value: 0, elementSize: 1, width: size, height: 1 }
}

impl CudaGraph {
    /// # Safety
    ///
    /// The commands are valid and not empty, and their orders are right.
    pub unsafe fn build(launcher: &mut Launcher<'_>, commands: &[Resolved<'_>], orders: &[Order<'_>]) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuGraphCreate(&mut handle, 0))? };
        let context = launcher.queue.context.clone();
        let mut graph = Self { context, graph: Handle(handle), executable: None, nodes: Vec::new() };
        // The first node of the batch, which of its nodes none follows, and what all of them follow.
        let (mut first, mut is_last, mut before) = (0, Vec::new(), Vec::new());
        for (command, order) in commands.iter().zip(orders) {
            let end = |node: &Node| node.parts[node.parts.len() - 1].0;
            if order.index == 0 {
                let lasts = graph.nodes[first..].iter().zip(is_last.drain(..)).filter(|&(_, is_last)| is_last);
                (before, first) = (lasts.map(|(node, _)| end(node)).collect(), graph.nodes.len());
                if before.len() > 1 {
                    let mut all = ptr::null_mut();
                    // SAFETY: these are distinct nodes of this graph, and the driver writes one handle.
                    unsafe { call!(cuGraphAddEmptyNode(&mut all, handle, before.as_ptr(), before.len()))? };
                    before = vec![all];
                }
            }
            is_last.push(true);
            order.after.iter().for_each(|&earlier| is_last[earlier as usize] = false);
            let after: Vec<_> =
                order.after.iter().map(|&earlier| end(&graph.nodes[first + earlier as usize])).collect();
            // SAFETY: the caller's promise.
            let (parts, setting) =
                unsafe { graph.add(launcher, command, if after.is_empty() { &before } else { &after }) }?;
            graph.nodes.push(Node { parts, index: order.index, after: order.after.into(), setting });
        }
        let mut executable = ptr::null_mut();
        // SAFETY: the graph is whole, and the driver writes one handle.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut executable, handle, 0))? };
        graph.executable = Some(Handle(executable));
        Ok(graph)
    }

    /// # Safety
    ///
    /// The command is valid and not empty, and `after` are distinct nodes of this graph.
    unsafe fn add(
        &self,
        launcher: &mut Launcher<'_>,
        command: &Resolved<'_>,
        after: &[sys::CUgraphNode],
    ) -> Result<(SmallVec<[Handle<sys::CUgraphNode_st>; 1]>, Setting)> {
        let (graph, context, mut node) = (self.graph.0, self.context.handle.0, ptr::null_mut());
        let list = |after: &[sys::CUgraphNode]| if after.is_empty() { ptr::null() } else { after.as_ptr() };
        // SAFETY: the caller's promise. The driver copies the parameters, and writes one handle.
        let mut copy = |from, to, size| unsafe {
            call!(cuGraphAddMemcpyNode(&mut node, graph, list(after), after.len(), &copy_node(from, to, size), context))
        };
        let setting = match *command {
            Resolved::Kernel { dispatch, shader, ref addresses } => {
                let (entry, fault) = (shader.choose_entry(dispatch, addresses), launcher.fault);
                let mut parts = SmallVec::<[Handle<_>; 1]>::new();
                shader.for_each_part(entry, fault, dispatch, addresses, |mut part| {
                    let previous = parts.last().map(|part| [part.0]);
                    let after = previous.as_ref().map_or(after, |previous| previous);
                    // SAFETY: as for a copy.
                    unsafe {
                        call!(cuGraphAddKernelNode_v2(&mut node, graph, list(after), after.len(), &part.as_node()))?
                    };
                    parts.push(Handle(node));
                    Ok(())
                })?;
                let (shader, size, arguments) = (dispatch.shader.clone(), dispatch.size, dispatch.arguments.into());
                let (entry, addresses) = (ptr::from_ref(entry).addr(), addresses.to_vec());
                return Ok((parts, Setting::Kernel { _shader: shader, entry, size, arguments, addresses, fault }));
            }
            Resolved::Write { to, bytes } => {
                let from = launcher.pool.allocate(bytes.len() as u64)?;
                from.keep_for(launcher.queue);
                // SAFETY: the buffer is new and as long, and the staging memory is this queue's. The first launch
                // comes after this, and the driver orders every other after that one.
                unsafe { launcher.staging.write(launcher.queue, from.address, bytes)? };
                copy(from.address, to, bytes.len())?;
                Setting::Write { to, bytes: bytes.into(), from }
            }
            Resolved::Copy { from, to, size } => copy(from, to, size).map(|()| Setting::Copy { from, to, size })?,
            Resolved::Clear { to, size } => {
                let clear = clear_node(to, size);
                // SAFETY: as for a copy.
                unsafe { call!(cuGraphAddMemsetNode(&mut node, graph, list(after), after.len(), &clear, context))? };
                Setting::Clear { to, size }
            }
        };
        Ok(([Handle(node)].into(), setting))
    }

    /// Makes the next launch run these commands, or gives `false` if that needs a new graph. Launches that are queued
    /// already keep their arguments.
    ///
    /// # Safety
    ///
    /// As for [`build`](Self::build).
    pub unsafe fn update(&mut self, fault: u64, commands: &[Resolved<'_>], orders: &[Order<'_>]) -> bool {
        let (Some(executable), context) = (&self.executable, self.context.handle.0) else { return false };
        self.nodes.len() == commands.len()
            && self.nodes.iter().zip(orders).all(|(node, order)| node.index == order.index && node.after == order.after)
            && self.nodes.iter_mut().zip(commands).all(|(node, command)| {
                // SAFETY: the caller's promise. The driver may refuse a change, and then a new graph is the answer too.
                unsafe { node.update(executable.0, context, fault, command) }.unwrap_or(false)
            })
    }

    /// # Safety
    ///
    /// It was just built or updated, and what the commands use is kept for `queue`.
    pub unsafe fn launch(&self, queue: &Arc<Queue>) -> Result<()> {
        for node in &self.nodes {
            if let Setting::Write { from, .. } = &node.setting {
                from.keep_for(queue);
            }
        }
        // SAFETY: the caller's promise.
        self.executable.iter().try_for_each(|executable| unsafe { call!(cuGraphLaunch(executable.0, queue.handle.0)) })
    }
}

impl Node {
    /// # Safety
    ///
    /// The command is valid, and the node is of the graph that `executable` was made from.
    unsafe fn update(
        &mut self,
        executable: sys::CUgraphExec,
        context: sys::CUcontext,
        new_fault: u64,
        command: &Resolved<'_>,
    ) -> Result<bool> {
        let node = self.parts[0].0;
        // SAFETY: the caller's promise. Both sides are device memory of this context, with one axis, as before.
        let copy = |from, to, size| unsafe {
            call!(cuGraphExecMemcpyNodeSetParams(executable, node, &copy_node(from, to, size), context))
        };
        match (&mut self.setting, command) {
            (
                Setting::Kernel { entry, size, arguments, addresses, fault, .. },
                Resolved::Kernel { dispatch, shader, addresses: new_addresses },
            ) => {
                // The node keeps its shader alive, so no other's entry has this address.
                let new_entry = shader.choose_entry(dispatch, new_addresses);
                if ptr::from_ref(new_entry).addr() != *entry || dispatch.size != *size {
                    return Ok(false);
                }
                if (&arguments[..], &addresses[..], *fault) != (dispatch.arguments, new_addresses, new_fault) {
                    let mut nodes = self.parts.iter();
                    shader.for_each_part(new_entry, new_fault, dispatch, new_addresses, |mut part| {
                        let node = nodes.next().map_or(ptr::null_mut(), |node| node.0);
                        // SAFETY: the caller's promise, and the function is the same.
                        unsafe { call!(cuGraphExecKernelNodeSetParams_v2(executable, node, &part.as_node())) }
                    })?;
                    (*arguments, *addresses, *fault) = (dispatch.arguments.into(), new_addresses.to_vec(), new_fault);
                }
            }
            (Setting::Write { to, bytes, from }, &Resolved::Write { to: new_to, bytes: new }) if bytes == new => {
                if mem::replace(to, new_to) != new_to {
                    copy(from.address, new_to, new.len())?;
                }
            }
            (Setting::Copy { from, to, size }, &Resolved::Copy { from: new_from, to: new_to, size: new })
                if *size == new =>
            {
                if (mem::replace(from, new_from), mem::replace(to, new_to)) != (new_from, new_to) {
                    copy(new_from, new_to, new)?;
                }
            }
            (Setting::Clear { to, size }, &Resolved::Clear { to: new_to, size: new }) if *size == new => {
                if mem::replace(to, new_to) != new_to {
                    // SAFETY: as for a copy.
                    unsafe {
                        call!(cuGraphExecMemsetNodeSetParams(executable, node, &clear_node(new_to, new), context))?
                    };
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handles. The driver lets a launch that is under way finish.
        self.context.clean_up(|| unsafe {
            self.executable.iter().try_for_each(|executable| call!(cuGraphExecDestroy(executable.0)))?;
            call!(cuGraphDestroy(self.graph.0))
        });
    }
}
