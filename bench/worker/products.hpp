// The jobs that multiply by weights: convolutions, matrix products and LSTM.
#pragma once

#include "job.hpp"

// `post=sum+relu`, and the scales that keep a quantized result inside its range.
inline primitive_attr attributes(const Problem &p, Args &args, long channels, int channel_mask) {
    primitive_attr attr;
    post_ops ops;
    for (auto &name : split(p.str("post", ""), '+'))
        name == "sum" ? ops.append_sum() : ops.append_eltwise(algorithm_named(name), name == "swish", 0);
    attr.set_post_ops(ops);
    if (is_integer(p.type(0))) {
        attr.set_scales_mask(DNNL_ARG_WEIGHTS, channel_mask);
        args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] =
            filled(describe({channels}, dt::f32, "nchw"), 99, 0.002f, 0.01f);
    }
    return attr;
}

inline Job convolution(const Problem &p, const std::string &layout) {
    const bool transposed = p.op == "deconv";
    const Window w(p, p.shape("in"), transposed);
    const long n = p.num("n", 1), ic = p.num("ic", p.num("c", 1)), oc = p.num("oc", ic),
               g = p.op == "dw" ? ic : p.num("g", 1);
    const md src = describe(dims{n, ic} + w.in, p.type(0), layout),
             dst = describe(dims{n, oc} + w.out, p.type(2), layout);
    const md weights =
        describe((g > 1 ? dims{g, oc / g, ic / g} : dims{oc, ic}) + w.kernel, p.type(1), p.str("weights", "any"));
    const md bias = describe({oc}, dt::f32, "nchw");
    const algorithm alg = algorithm_named(p.str("alg", "direct"));
    Args args;
    const primitive_attr attr = attributes(p, args, oc, g > 1 ? 3 : 1);
    auto forward = [&] {
        return convolution_forward::primitive_desc(cpu, p.forward_kind(), alg, src, weights, bias, dst, w.stride,
                                                   w.dilation, w.pad, w.pad, attr);
    };
    Job job;
    job.multiply_adds = n * volume(transposed ? w.in : w.out) * volume(weights.get_dims());
    if (transposed)
        job.add(
            [&] {
                return deconvolution_forward::primitive_desc(cpu, p.forward_kind(), algorithm::deconvolution_direct,
                                                             src, weights, bias, dst, w.stride, w.dilation, w.pad,
                                                             w.pad, attr);
            },
            {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, {DNNL_ARG_DST}, args);
    else if (!p.backward())
        job.add(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, {DNNL_ARG_DST}, args);
    else if (auto hint = forward(); p.str("dir", "") == "bwd_d")
        job.add(
            [&] {
                return convolution_backward_data::primitive_desc(cpu, alg, src, weights, dst, w.stride, w.dilation,
                                                                 w.pad, w.pad, hint);
            },
            {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS}, {DNNL_ARG_DIFF_SRC});
    else
        job.add(
            [&] {
                return convolution_backward_weights::primitive_desc(cpu, alg, src, weights, bias, dst, w.stride,
                                                                    w.dilation, w.pad, w.pad, hint);
            },
            {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST}, {DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS});
    return job;
}

// With the caller's layout fixed, each library gets its better way: that layout itself, or its own
// with a reorder on either side.
inline Job best_convolution(const Problem &p) {
    const std::string layout = p.str("layout", "any");
    Job direct = convolution(p, layout);
    if (layout == "any" || p.backward() || p.str("post", "").find("sum") != std::string::npos) return direct;
    Job converted = convolution(p, "any");
    converted.convert_at_both_ends(DNNL_ARG_SRC, DNNL_ARG_DST, layout);
    return median_seconds(direct, 0.01) <= median_seconds(converted, 0.01) ? direct : converted;
}

inline Job matrix_product(const Problem &p) {
    const long m = p.num("m", 1), n = p.num("n", 1), k = p.num("k", 1), group = p.num("group", 0);
    const dims batch = p.keys.count("b") ? p.shape("b") : dims{};
    const md src = describe(batch + dims{m, k}, p.type(0), "nchw"),
             dst = describe(batch + dims{m, n}, p.type(2), "nchw");
    Args args;
    primitive_attr attr = attributes(p, args, n, p.op == "ip" ? 1 : 2 << batch.size());
    if (group) { // floating-point activations on integer weights, one scale per `group` rows
        attr.set_fpmath_mode(p.type(0) == dt::bf16 ? fpmath_mode::bf16 : fpmath_mode::strict, true);
        attr.set_scales(DNNL_ARG_WEIGHTS, 3, {group, 1}, dt::f32);
        args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] =
            filled(describe({k / group, n}, dt::f32, "nchw"), 99, 0.002f, 0.01f);
    }
    Job job;
    job.multiply_adds = volume(batch) * m * n * k;
    const std::string layout = p.str("weights", "any");
    if (p.op == "ip")
        job.add(
            [&] {
                return inner_product_forward::primitive_desc(cpu, p.forward_kind(), src,
                                                             describe({n, k}, p.type(1), layout),
                                                             describe({n}, dt::f32, "nchw"), dst, attr);
            },
            {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}, {DNNL_ARG_DST}, args);
    else
        job.add(
            [&] {
                return matmul::primitive_desc(cpu, src, describe(batch + dims{k, n}, p.type(1), layout), dst, attr);
            },
            {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}, {DNNL_ARG_DST}, args);
    return job;
}

inline Job recurrent(const Problem &p) {
    const long t = p.num("t", 1), n = p.num("n", 1), c = p.num("c", 1);
    const md io = describe({t, n, c}, p.type(0), "nchw"), weights = describe({1, 1, c, 4, c}, p.type(1), "any");
    auto make = [&] {
        return lstm_forward::primitive_desc(cpu, p.forward_kind(), rnn_direction::unidirectional_left2right, io, md(),
                                            md(), weights, weights, describe({1, 1, 4, c}, dt::f32, "nchw"), io, md(),
                                            md());
    };
    Job job;
    job.multiply_adds = 8.0 * t * n * c * c;
    Args &args = job.add(make, {DNNL_ARG_SRC_LAYER, DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS},
                         {DNNL_ARG_DST_LAYER});
    for (int arg : {DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER})
        args[arg] = filled(args[arg].get_desc(), arg, -0.05f, 0.05f);
    return job;
}
