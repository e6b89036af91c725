// Graphs that are chains of kernels. A node is its place in the chain, from one.

#include <vector>

#include "standin.h"

struct Graph {
  int gpu;
  std::vector<std::function<void()>> kernels;
  size_t edges;
};

static void link(Graph* graph, size_t from, size_t to) {
  graph->edges++;
  REQUIRE(from == graph->edges && to == from + 1, "the graph is not a chain");
}

extern "C" {

int cuGraphCreate(Graph** graph, unsigned) {
  IN_CONTEXT;
  return *graph = new Graph{current}, 0;
}

int cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t* before, size_t count, const KernelNode* launch) {
  IN_CONTEXT;
  graph->kernels.push_back(prepare_launch(*launch));
  *node = graph->kernels.size();
  for (size_t i = 0; i < count; i++) link(graph, before[i], *node);
  return 0;
}

int cuGraphAddDependencies_v2(Graph* graph, const size_t* from, const size_t* to, const void*, size_t count) {
  IN_CONTEXT;
  for (size_t i = 0; i < count; i++) link(graph, from[i], to[i]);
  return 0;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  IN_CONTEXT;
  REQUIRE(graph->edges + 1 == graph->kernels.size(), "the graph is not a chain");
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
