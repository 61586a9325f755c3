// The jobs that make one pass, or a few, over a tensor.
#pragma once

#include "job.hpp"

// Every primitive that maps one `shape=` tensor to another.
inline Job tensor_operation(const Problem &p) {
    const dims shape = p.shape("shape");
    const std::string layout = p.str("layout", "nchw");
    auto like_src = [&](const dims &d) { return describe(d, p.type(2), layout); };
    const md src = describe(shape, p.type(0), layout), dst = like_src(shape);
    const prop_kind kind = p.forward_kind();
    const auto affine = normalization_flags::use_scale | normalization_flags::use_shift;
    const std::vector<int> in{DNNL_ARG_SRC}, out{DNNL_ARG_DST},
        normalized{DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT};
    Job job;
    if (p.op == "pool") {
        const Window w(p, dims(shape.begin() + 2, shape.end()));
        const md pooled = like_src(dims{shape[0], shape[1]} + w.out);
        const algorithm alg = algorithm_named(p.str("alg", "max"));
        auto forward = [&] {
            return pooling_forward::primitive_desc(cpu, kind, alg, src, pooled, w.stride, w.kernel, w.dilation, w.pad,
                                                   w.pad);
        };
        if (!p.backward()) return job.add(forward, in, out), job;
        Job first;
        Args saved = first.add(forward, in, {DNNL_ARG_DST, DNNL_ARG_WORKSPACE});
        first.run();
        saved.erase(DNNL_ARG_SRC), saved.erase(DNNL_ARG_DST);
        auto hint = forward();
        job.add(
            [&] {
                return pooling_backward::primitive_desc(cpu, alg, src, pooled, w.stride, w.kernel, w.dilation, w.pad,
                                                        w.pad, hint);
            },
            {DNNL_ARG_DIFF_DST, DNNL_ARG_WORKSPACE}, {DNNL_ARG_DIFF_SRC}, saved);
    } else if (p.op == "prelu") {
        const md slopes = describe(p.shape("slopes", shape.size()), p.type(0), layout);
        auto forward = [&] { return prelu_forward::primitive_desc(cpu, kind, src, slopes, dst); };
        if (!p.backward()) return job.add(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}, out), job;
        auto hint = forward();
        job.add([&] { return prelu_backward::primitive_desc(cpu, src, slopes, src, slopes, dst, hint); },
                {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST}, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_WEIGHTS});
    } else if (p.op == "bnorm") {
        const auto flags = p.backward() ? affine : affine | normalization_flags::use_global_stats;
        auto forward = [&] { return batch_normalization_forward::primitive_desc(cpu, kind, src, dst, 1e-5f, flags); };
        if (!p.backward())
            return job.add(forward, {DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE},
                           out),
                   job;
        auto hint = forward();
        job.add(
            [&] {
                return batch_normalization_backward::primitive_desc(cpu, prop_kind::backward, src, dst, src, 1e-5f,
                                                                    flags, hint);
            },
            {DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_DIFF_DST},
            {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT});
    } else if (p.op == "softmax") {
        job.add(
            [&] {
                return softmax_forward::primitive_desc(cpu, kind, algorithm_named(p.str("alg", "softmax")), src, dst,
                                                       p.num("axis", shape.size() - 1));
            },
            in, out);
    } else if (p.op == "eltwise") {
        job.add(
            [&] {
                return eltwise_forward::primitive_desc(cpu, kind, algorithm_named(p.str("alg", "relu")), src, dst,
                                                       float(p.str("alg", "") == "swish"), 0.f);
            },
            in, out);
    } else if (p.op == "lnorm") {
        job.add([&] { return layer_normalization_forward::primitive_desc(cpu, kind, src, dst, 1e-5f, affine); },
                normalized, out);
    } else if (p.op == "gnorm") {
        job.add(
            [&] {
                return group_normalization_forward::primitive_desc(cpu, kind, src, dst, p.num("g", 32), 1e-5f, affine);
            },
            normalized, out);
    } else if (p.op == "lrn") {
        job.add(
            [&] {
                return lrn_forward::primitive_desc(cpu, kind, algorithm::lrn_across_channels, src, dst, p.num("k", 5),
                                                   0.1f, 0.75f, 1.f);
            },
            in, out);
    } else if (p.op == "binary") {
        job.add(
            [&] {
                return binary::primitive_desc(cpu, algorithm_named(p.str("alg", "add")), src,
                                              describe(p.shape("with"), p.type(1), layout), dst);
            },
            {DNNL_ARG_SRC_0, DNNL_ARG_SRC_1}, out);
    } else if (p.op == "reduce") {
        job.add(
            [&] {
                return reduction::primitive_desc(cpu, algorithm_named(p.str("alg", "sum")), src,
                                                 like_src(p.shape("to")), 0.f, 0.f);
            },
            in, out);
    } else if (p.op == "resample") {
        job.add(
            [&] {
                return resampling_forward::primitive_desc(cpu, kind, algorithm_named(p.str("alg", "linear")), src,
                                                          like_src(p.shape("to")));
            },
            in, out);
    } else if (p.op == "concat") {
        job.add([&] { return concat::primitive_desc(cpu, 1, {src, describe(p.shape("with"), p.type(0), layout)}); },
                {DNNL_ARG_MULTIPLE_SRC, DNNL_ARG_MULTIPLE_SRC + 1}, out);
    } else if (p.op == "reorder") {
        job.add([&] { return reorder::primitive_desc(cpu, src, cpu, describe(shape, p.type(2), p.str("to", "nhwc"))); },
                in, out);
    } else {
        throw std::runtime_error("unknown operation " + p.op);
    }
    return job;
}
