// Primitives with their filled tensors, ready to be run and timed.
#pragma once

#include <chrono>
#include <random>

#include "problem.hpp"

using Args = std::unordered_map<int, memory>;

inline engine cpu;
inline stream queue;

inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The same values for the same seed, whichever layout the library chose.
inline memory filled(const md &desc, unsigned seed, float low = -1, float high = 1) {
    const dt type = desc.get_data_type();
    if (is_integer(type)) low = type == dt::u8 ? 0 : type == dt::s4 ? -7 : -31, high = type == dt::s4 ? 7 : 31;
    memory plain(describe(desc.get_dims(), dt::f32, "nchw"), cpu), result(desc, cpu);
    auto *values = static_cast<float *>(plain.get_data_handle());
    std::minstd_rand random(seed * 7919 + 1);
    for (size_t i = 0, n = volume(desc.get_dims()); i < n; i++) {
        const float v = low + (high - low) * (random() / float(random.max()));
        // Even, because oneDNN halves s8 weights on processors without VNNI.
        values[i] = type == dt::s8 ? float(int(v) & ~1) : is_integer(type) ? float(int(v)) : v;
    }
    reorder(plain, result).execute(queue, plain, result);
    queue.wait();
    return result;
}

struct Job {
    std::vector<std::pair<primitive, Args>> steps;
    std::vector<memory> outputs;
    std::string implementation;
    double multiply_adds = 0, bytes_read = 0, bytes_written = 0, create_seconds = 0;

    void run() {
        for (auto &[step, args] : steps) step.execute(queue, args);
        queue.wait();
    }

    // Adds the primitive that `make` describes, with a tensor for each argument that it has.
    template <typename Make> Args &add(Make make, std::vector<int> inputs, std::vector<int> results, Args args = {}) {
        const double start = now();
        auto pd = make();
        primitive step(pd.get());
        create_seconds = now() - start;
        implementation = pd.impl_info_str();
        for (int arg : inputs)
            if (md desc = pd.query_md(query::exec_arg_md, arg); !desc.is_zero()) {
                if (!args.count(arg)) args[arg] = filled(desc, arg, arg == DNNL_ARG_VARIANCE ? 0.5f : -1.f);
                bytes_read += volume(desc.get_dims()) *
                              (desc.get_data_type() == dt::s4 ? 0.5 : memory::data_type_size(desc.get_data_type()));
            }
        for (int arg : results)
            if (md desc = pd.query_md(query::exec_arg_md, arg); !desc.is_zero()) {
                args[arg] = filled(desc, arg);
                if (arg != DNNL_ARG_WORKSPACE) outputs.push_back(args[arg]);
                bytes_written += volume(desc.get_dims()) * memory::data_type_size(desc.get_data_type());
            }
        steps.emplace_back(step, args);
        return steps.back().second;
    }

    // Makes the last primitive take `input` from, and leave `output` in, the caller's `layout`.
    void convert_at_both_ends(int input, int output, const std::string &layout) {
        memory inner_in = steps.back().second.at(input), inner_out = steps.back().second.at(output);
        auto outer = [&](const memory &m) {
            return describe(m.get_desc().get_dims(), m.get_desc().get_data_type(), layout);
        };
        memory in = filled(outer(inner_in), input), out(outer(inner_out), cpu);
        if (in.get_desc() != inner_in.get_desc())
            steps.insert(steps.begin(), {reorder(in, inner_in), Args{{DNNL_ARG_FROM, in}, {DNNL_ARG_TO, inner_in}}});
        if (out.get_desc() != inner_out.get_desc())
            steps.emplace_back(reorder(inner_out, out), Args{{DNNL_ARG_FROM, inner_out}, {DNNL_ARG_TO, out}});
        if (steps.size() > 1) implementation += "+reorders";
    }
};

inline double median_seconds(Job &job, double budget) {
    job.run();
    double start = now();
    job.run();
    const int batch = std::max(1, int(50e-6 / (now() - start)));
    std::vector<double> samples;
    for (const double end = now() + budget; samples.size() < 3 || now() < end;) {
        start = now();
        for (int i = 0; i < batch; i++) job.run();
        samples.push_back((now() - start) / batch);
    }
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}
