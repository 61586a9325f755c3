// A line of a problem file, and the descriptors and algorithms that its words name.
#pragma once

#include <algorithm>
#include <map>
#include <sstream>

#include "oneapi/dnnl/dnnl.hpp"

using namespace dnnl;
using dims = memory::dims;
using dt = memory::data_type;
using md = memory::desc;

inline std::vector<std::string> split(const std::string &text, char separator) {
    std::vector<std::string> parts;
    std::istringstream in(text);
    for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
    return parts;
}

inline double volume(const dims &d) {
    double v = 1;
    for (auto x : d) v *= x;
    return v;
}

inline dims operator+(dims a, const dims &b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
}

// `op key=value ...`
struct Problem {
    std::string op;
    std::map<std::string, std::string> keys;

    explicit Problem(std::istream &in) {
        in >> op;
        for (std::string word; in >> word;) keys[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
    std::string str(const std::string &key, const std::string &fallback) const {
        return keys.count(key) ? keys.at(key) : fallback;
    }
    long num(const std::string &key, long fallback) const { return std::stol(str(key, std::to_string(fallback))); }
    // `3x5`, or one number repeated `rank` times.
    dims shape(const std::string &key, size_t rank = 0, const std::string &fallback = "1") const {
        dims d;
        for (auto &part : split(str(key, fallback), 'x')) d.push_back(std::stol(part));
        return d.size() == 1 && rank ? dims(rank, d[0]) : d;
    }
    // `dt=src:weights:dst`; the last one named stands for the rest.
    dt type(size_t role) const {
        static const std::map<std::string, dt> names{{"f32", dt::f32}, {"bf16", dt::bf16}, {"f16", dt::f16},
                                                     {"s32", dt::s32}, {"s8", dt::s8},     {"u8", dt::u8},
                                                     {"s4", dt::s4}};
        auto parts = split(str("dt", "f32"), ':');
        return names.at(parts[std::min(role, parts.size() - 1)]);
    }
    bool backward() const { return str("dir", "fwd") != "fwd"; }
    prop_kind forward_kind() const { return backward() ? prop_kind::forward_training : prop_kind::forward_inference; }
};

inline bool is_integer(dt t) { return t == dt::u8 || t == dt::s8 || t == dt::s4 || t == dt::s32; }

// `nchw` and `nhwc` mean channels first and last at any rank; `ba` transposes the last two axes.
inline md describe(const dims &d, dt type, const std::string &layout) {
    using tag = memory::format_tag;
    const size_t rank = d.size();
    if (layout == "any") return md(d, type, tag::any);
    if (layout == "8c") return md(d, type, rank == 5 ? tag::nCdhw8c : tag::nChw8c);
    if (layout == "16c") return md(d, type, rank == 5 ? tag::nCdhw16c : tag::nChw16c);
    std::vector<size_t> order(rank);
    for (size_t i = 0; i < rank; i++) order[i] = i;
    if (layout == "nhwc") std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (layout == "ba") std::swap(order[rank - 2], order[rank - 1]);
    dims strides(rank);
    long step = 1;
    for (size_t i = rank; i--; step *= d[order[i]]) strides[order[i]] = step;
    return md(d, type, strides);
}

inline algorithm algorithm_named(const std::string &name) {
    using a = algorithm;
    static const std::map<std::string, a> names{{"direct", a::convolution_direct},
                                                {"auto", a::convolution_auto},
                                                {"max", a::pooling_max},
                                                {"avg", a::pooling_avg_exclude_padding},
                                                {"avg_pad", a::pooling_avg_include_padding},
                                                {"relu", a::eltwise_relu},
                                                {"gelu", a::eltwise_gelu_erf},
                                                {"gelu_tanh", a::eltwise_gelu_tanh},
                                                {"swish", a::eltwise_swish},
                                                {"tanh", a::eltwise_tanh},
                                                {"logistic", a::eltwise_logistic},
                                                {"mish", a::eltwise_mish},
                                                {"exp", a::eltwise_exp},
                                                {"softmax", a::softmax_accurate},
                                                {"logsoftmax", a::softmax_log},
                                                {"add", a::binary_add},
                                                {"mul", a::binary_mul},
                                                {"sum", a::reduction_sum},
                                                {"mean", a::reduction_mean},
                                                {"nearest", a::resampling_nearest},
                                                {"linear", a::resampling_linear}};
    return names.at(name);
}

struct Window {
    dims in, kernel, stride, pad, dilation, out;
    Window(const Problem &p, const dims &spatial, bool transposed = false) : in(spatial) {
        const size_t rank = in.size();
        kernel = p.shape("k", rank), stride = p.shape("s", rank), dilation = p.shape("d", rank, "0");
        for (size_t i = 0; i < rank; i++) {
            const long reach = (kernel[i] - 1) * (dilation[i] + 1) + 1;
            pad.push_back(p.keys.count("p") ? p.shape("p", rank)[i] : (reach - 1) / 2);
            out.push_back(transposed ? (in[i] - 1) * stride[i] + reach - 2 * pad[i]
                                     : (in[i] + 2 * pad[i] - reach) / stride[i] + 1);
        }
    }
};
