// Each network takes 224x224 images and returns its last feature map, 7x7. Batch normalisation is
// taken as folded into the convolutions.
#ifndef NETWORKS_H
#define NETWORKS_H

#include "graph.h"

dnnl_memory_t resnet18(Graph *graph, dnnl_memory_t images);
dnnl_memory_t resnet50(Graph *graph, dnnl_memory_t images);
dnnl_memory_t mobilenet_v2(Graph *graph, dnnl_memory_t images);

#endif
