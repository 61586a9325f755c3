// Runs image classifiers through oneDNN's public C API and prints their time by kind of layer.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "networks.h"

enum { CLASSES = 1000, SIDE = 224, NETWORK_COUNT = 3 };

static const char USAGE[] = "usage: classify [OPTION]...\n"
                            "  --network all|resnet18|resnet50|mobilenet_v2\n"
                            "  --algorithm direct|auto\n"
                            "  --layout any|nchw|nhwc|blocked   of the activations; blocked is nChw8c\n"
                            "  --batch N                        images in one run (1)\n"
                            "  --runs N                         timed runs, after one to warm up (10)\n"
                            "  --logits FILE                    write each network's logits, as raw f32\n"
                            "The first choice of each list is the default.\n";
static const char *const NETWORKS[] = {"resnet18", "resnet50", "mobilenet_v2", "all", NULL};
static const char *const ALGORITHMS[] = {"direct", "auto", NULL};
static const char *const LAYOUTS[] = {"any", "nchw", "nhwc", "blocked", NULL};
static const char *const KINDS[KIND_COUNT] = {"convolution", "1x1 convolution", "depthwise", "1x1 + depthwise",
                                              "pooling",     "inner product",   "softmax",   "reorder"};

typedef struct {
    int network, algorithm, layout; // indices into the lists above
    int batch, runs;
    const char *logits;
} Options;

_Noreturn static void refuse(const char *what, const char *text) {
    fprintf(stderr, "classify: '%s' is not %s\n%s", text, what, USAGE);
    exit(2);
}

static int choice(const char *what, const char *const names[], const char *text) {
    for (int i = 0; names[i]; i++)
        if (strcasecmp(names[i], text) == 0) return i;
    refuse(what, text);
}

static int count(const char *text) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > 100000) refuse("a number from 1 to 100000", text);
    return (int)value;
}

static Options parse(int argc, char **argv) {
    static const struct option known[] = {
        {"network", required_argument, NULL, 'n'}, {"algorithm", required_argument, NULL, 'a'},
        {"layout", required_argument, NULL, 'l'},  {"batch", required_argument, NULL, 'b'},
        {"runs", required_argument, NULL, 'r'},    {"logits", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    Options options = {.network = NETWORK_COUNT, .batch = 1, .runs = 10};
    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (letter) {
        case 'n': options.network = choice("a network", NETWORKS, optarg); break;
        case 'a': options.algorithm = choice("an algorithm", ALGORITHMS, optarg); break;
        case 'l': options.layout = choice("a layout", LAYOUTS, optarg); break;
        case 'b': options.batch = count(optarg); break;
        case 'r': options.runs = count(optarg); break;
        case 'o': options.logits = optarg; break;
        case 'h': fputs(USAGE, stdout), exit(0);
        default: fputs(USAGE, stderr), exit(2);
        }
    }
    if (optind < argc) refuse("an option", argv[optind]);
    return options;
}

static void report_times(const Graph *graph, int runs) {
    double seconds[KIND_COUNT] = {0}, total = 0;
    int steps[KIND_COUNT] = {0};
    for (int run = 0; run < runs; run++) graph_run(graph, seconds);
    for (int i = 0; i < graph->step_count; i++) steps[graph->steps[i].kind]++;
    for (int kind = 0; kind < KIND_COUNT; kind++) total += seconds[kind];
    printf("  %-16s %6s %9s %6s\n", "kind", "layers", "ms", "share");
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (steps[kind])
            printf("  %-16s %6d %9.3f %5.1f%%\n", KINDS[kind], steps[kind], 1e3 * seconds[kind] / runs,
                   100 * seconds[kind] / total);
    printf("  %-16s %6d %9.3f\n", "total", graph->step_count, 1e3 * total / runs);
}

static void classify(int network, Options options, FILE *logits_file) {
    dnnl_memory_t (*const features[])(Graph *, dnnl_memory_t) = {resnet18, resnet50, mobilenet_v2};
    const dnnl_alg_kind_t algorithms[] = {dnnl_convolution_direct, dnnl_convolution_auto};
    const dnnl_format_tag_t layouts[] = {dnnl_format_tag_any, dnnl_nchw, dnnl_nhwc, dnnl_nChw8c};
    Graph *graph = graph_create(algorithms[options.algorithm], layouts[options.layout]);
    dnnl_memory_t x = features[network](graph, graph_images(graph, options.batch, SIDE));
    x = graph_pooling(graph, x, dnnl_pooling_avg_exclude_padding, shape_of(x)[2], 1, 0);
    dnnl_memory_t logits = graph_inner_product(graph, x, CLASSES);
    x = graph_softmax(graph, logits);
    graph_share_buffers(graph);

    graph_run(graph, (double[KIND_COUNT]){0});
    const float *probabilities = values_of(x);
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    printf("%s, batch %d, %s, layout %s: class %d with probability %.4f\n", NETWORKS[network], options.batch,
           ALGORITHMS[options.algorithm], LAYOUTS[options.layout], best, probabilities[best]);
    report_times(graph, options.runs);
    if (logits_file) fwrite(values_of(logits), CLASSES * sizeof(float), options.batch, logits_file);
    graph_destroy(graph);
}

int main(int argc, char **argv) {
    const Options options = parse(argc, argv);
    FILE *logits = options.logits ? fopen(options.logits, "wb") : NULL;
    if (options.logits && !logits) return perror(options.logits), 1;
    for (int network = 0; network < NETWORK_COUNT; network++)
        if (options.network == network || options.network == NETWORK_COUNT) classify(network, options, logits);
    if (logits && (ferror(logits) || fclose(logits))) return perror(options.logits), 1;
    return 0;
}
