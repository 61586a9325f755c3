// One side of a duel: an ordinary C++ client of oneDNN's stock dnnl.hpp. The loader decides which
// libdnnl.so.3 it runs on. Commands arrive on stdin, one a line:
//   load FILE PROBLEM   build the problem, run it once, write its outputs to FILE as f32
//   time SECONDS        print the median seconds of one execution

#include <cstdio>
#include <iostream>

#include "products.hpp"
#include "tensor_operations.hpp"

static Job build(const Problem &p) {
    if (p.op == "conv" || p.op == "dw" || p.op == "deconv") return best_convolution(p);
    if (p.op == "matmul" || p.op == "ip") return matrix_product(p);
    return p.op == "lstm" ? recurrent(p) : tensor_operation(p);
}

// Each output as a u64 count, then its values in plain order.
static void save_outputs(Job &job, const std::string &path) {
    FILE *file = std::fopen(path.c_str(), "wb");
    if (!file) throw std::runtime_error("cannot write " + path);
    for (auto &output : job.outputs) {
        memory plain(describe(output.get_desc().get_dims(), dt::f32, "nchw"), cpu);
        reorder(output, plain).execute(queue, output, plain);
        queue.wait();
        const uint64_t count = volume(output.get_desc().get_dims());
        std::fwrite(&count, sizeof count, 1, file);
        std::fwrite(plain.get_data_handle(), sizeof(float), count, file);
    }
    std::fclose(file);
}

int main() {
    cpu = engine(engine::kind::cpu, 0);
    queue = stream(cpu);
    set_primitive_cache_capacity(0); // creation is timed cold
    Job job;
    for (std::string line; std::getline(std::cin, line);) try {
            std::istringstream in(line);
            std::string command, operand;
            in >> command >> operand;
            if (command == "time") {
                std::cout << "ok " << median_seconds(job, std::stod(operand)) << std::endl;
                continue;
            }
            job = Job();
            job = build(Problem(in));
            job.run();
            save_outputs(job, operand);
            std::cout << "ok " << job.create_seconds << ' ' << job.multiply_adds << ' ' << job.bytes_read << ' '
                      << job.bytes_written << ' ' << job.implementation << std::endl;
        } catch (const error &e) {
            std::cout << (e.status == dnnl_unimplemented ? "unimplemented " : "error ") << split(e.what(), '.')[0]
                      << std::endl;
        } catch (const std::exception &e) {
            std::cout << "error " << e.what() << std::endl;
        }
}
