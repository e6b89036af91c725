// Graphs that are chains of kernels. A node is its place in the chain, from one.

#include <vector>

#include "standin.h"

struct Graph {
  int gpu;
  std::vector<std::function<void()>> kernels;
};

extern "C" {

int cuGraphCreate(Graph** graph, unsigned) {
  IN_CONTEXT;
  return *graph = new Graph{current}, 0;
}

int cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t* before, size_t count, const KernelNode* launch) {
  IN_CONTEXT;
  REQUIRE(graph->kernels.empty() ? count == 0 : count == 1 && *before == graph->kernels.size(), "the graph is not a chain");
  graph->kernels.push_back(prepare_launch(*launch));
  return *node = graph->kernels.size(), 0;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  IN_CONTEXT;
  return *executable = new Graph(*graph), 0;
}

int cuGraphExecKernelNodeSetParams_v2(Graph* executable, size_t node, const KernelNode* launch) {
  IN_CONTEXT;
  return executable->kernels.at(node - 1) = prepare_launch(*launch), 0;
}

int cuGraphLaunch(Graph* executable, Stream* stream) {
  IN_CONTEXT;
  REQUIRE(executable->gpu == current, "the graph is of another context");
  for (auto& kernel : executable->kernels) enqueue(stream, kernel);
  return 0;
}

int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph* executable) { return delete executable, 0; }

}
