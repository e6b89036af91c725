//! Runs of launches that recur, as CUDA graphs. A graph is launched for about the price of two
//! kernels, and changing the parameters of one of its kernels costs less than launching that.

use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::{
    self, CUgraph, CUgraphDependencyType, CUgraphEdgeData, CUgraphExec, CUgraphNode, CUstream,
};
use rustc_hash::FxHashMap;
use tenrec_core::Result;

use crate::batch::Batch;
use crate::command::Command;
use crate::driver::{Handle, cu, with_large_stack};
use crate::gpu::lock;

/// Shorter runs are quicker launched one by one.
const SHORTEST: usize = 4;
/// A run gets a graph once it has been launched this often, as building one costs several launches.
const SIGHTINGS: usize = 2;
/// Beyond this many kernels in graphs, or this many runs seen, those are forgotten.
const MAX_KEPT: usize = 16_384;

/// An edge that lets the later kernel start as soon as the earlier one allows.
const OVERLAP: CUgraphEdgeData = CUgraphEdgeData {
    from_port: sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8,
    to_port: 0,
    type_: CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8,
    reserved: [0; _],
};

/// Where in a program a run starts, and its length. This only makes it likely that two runs are
/// alike: each is compared with the graph, kernel by kernel.
type Key = (usize, usize);

/// One stream's graphs.
#[derive(Default)]
pub struct Replays {
    sightings: FxHashMap<Key, usize>,
    /// Runs that have earned a graph, which only a thread that may wait can build.
    due: Vec<(Key, Vec<Command>)>,
    graphs: FxHashMap<Key, Graph>,
    kernels: usize,
    pub launched: usize,
}

/// A chain of kernels.
struct Graph {
    template: Handle<CUgraph>,
    executable: Handle<CUgraphExec>,
    nodes: Vec<(Handle<CUgraphNode>, Command)>,
}

impl Replays {
    pub fn launch(&mut self, start: usize, run: &[Command], stream: CUstream) -> Result<()> {
        let key = (start, run.len());
        if let Some(graph) = self.graphs.get_mut(&key) {
            if graph.update(run).is_ok() {
                self.launched += 1;
                // SAFETY: the graph now does just what launching the run would.
                return unsafe { cu!(cuGraphLaunch(graph.executable.0, stream)) };
            }
        } else if run.len() >= SHORTEST {
            self.sight(key, run);
        }
        run.iter().try_for_each(|command| command.launch(stream))
    }

    fn sight(&mut self, key: Key, run: &[Command]) {
        if self.sightings.len() >= MAX_KEPT {
            self.sightings.clear();
        }
        let sightings = self.sightings.entry(key).or_default();
        *sightings += 1;
        if *sightings == SIGHTINGS {
            self.due.push((key, run.to_vec()));
        }
    }

    pub fn are_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Builds the graphs that are due. Other threads can use the stream meanwhile.
    pub fn build(batch: &Mutex<Batch>) {
        let due = std::mem::take(&mut lock(batch).replays.due);
        for (key, run) in due {
            // A graph takes memory on the GPU. Where there is none, the kernels can still be launched.
            if let Ok(graph) = with_large_stack(|| Graph::new(&run)) {
                let forgotten = lock(batch).replays.keep(key, graph);
                drop(forgotten);
            }
        }
    }

    /// Returns all that was kept so far, if that has to make room.
    fn keep(&mut self, key: Key, graph: Graph) -> Option<Self> {
        let fresh = Self { launched: self.launched, ..Self::default() };
        let forgotten = (self.kernels >= MAX_KEPT).then(|| std::mem::replace(self, fresh));
        self.kernels += graph.nodes.len();
        self.graphs.insert(key, graph);
        forgotten
    }
}

impl Graph {
    fn new(run: &[Command]) -> Result<Self> {
        let mut template = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { cu!(cuGraphCreate(&mut template, 0)) }?;
        let mut graph = Self {
            template: Handle(template),
            executable: Handle(ptr::null_mut()),
            nodes: Vec::with_capacity(run.len()),
        };
        for command in run {
            let (mut node, before) = (ptr::null_mut(), graph.nodes.last().map(|(node, _)| node.0));
            let overlapped = before.filter(|_| command.function.overlaps);
            let awaited = before.filter(|_| !command.function.overlaps);
            let (list, count) = awaited.as_ref().map_or((ptr::null(), 0), |node| (node, 1));
            // SAFETY: the list holds `count` nodes of this graph, and the parameters are copied.
            command.describe(|params| unsafe {
                cu!(cuGraphAddKernelNode_v2(&mut node, template, list, count, params))
            })?;
            if let Some(before) = overlapped {
                // SAFETY: both nodes are kernels of this graph.
                unsafe { cu!(cuGraphAddDependencies_v2(template, &before, &node, &OVERLAP, 1)) }?;
            }
            graph.nodes.push((Handle(node), command.clone()));
        }
        let mut executable = ptr::null_mut();
        // SAFETY: the template is whole.
        unsafe { cu!(cuGraphInstantiateWithFlags(&mut executable, template, 0)) }?;
        graph.executable = Handle(executable);
        Ok(graph)
    }

    fn update(&mut self, run: &[Command]) -> Result<()> {
        let executable = self.executable.0;
        for ((node, held), wanted) in self.nodes.iter_mut().zip(run) {
            if held != wanted {
                // SAFETY: the node is of this graph. Launches that are under way do not change.
                wanted.describe(|params| unsafe {
                    cu!(cuGraphExecKernelNodeSetParams_v2(executable, node.0, params))
                })?;
                held.clone_from(wanted);
            }
        }
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: neither is used again, and the driver lets launches that are under way end.
        unsafe {
            if !self.executable.0.is_null() {
                sys::cuGraphExecDestroy(self.executable.0);
            }
            sys::cuGraphDestroy(self.template.0);
        }
    }
}
