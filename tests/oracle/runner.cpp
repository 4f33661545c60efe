// A driver-API program that runs one kernel of a PTX file on seeded buffers and dumps its memory.
// It uses whichever libcuda.so.1 the loader finds.
#include <cuda.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr const char* kUsage = R"(usage: oracle_runner [options] --dump FILE KERNELS.ptx
  --kernel NAME               default k
  --grid X,Y,Z  --block X,Y,Z
  --buffer NAME,WORDS,SEED    the next parameter: 32-bit words, all zero if SEED is 0
  --symbol NAME               a variable of the module to dump too
  --devices N  --streams N    each stream of each device gets its own buffers
  --rounds N                  launches on each stream
  --library                   load with cuLibraryLoadData and launch the CUkernel
  --gate DIR                  after the first round, create DIR/ready and wait for DIR/go
  --dump FILE                 the device's name, then NAME ADDRESS WORD... for each piece of memory
)";
constexpr int kTooFewDevices = 77;
constexpr std::chrono::seconds kGatePatience{120};

struct BufferOption {
  std::string name;
  size_t words = 0;
  unsigned seed = 0;
};

struct Options {
  std::string ptx_path;
  std::string kernel = "k";
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  std::vector<BufferOption> buffers;
  std::vector<std::string> symbols;
  int devices = 1;
  int streams = 1;
  int rounds = 1;
  bool library = false;
  std::string gate;
  std::string dump;
};

template <typename... Fields>
void read_fields(std::string text, Fields&... fields) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream in(text);
  if (!(in >> ... >> fields) || !in.eof()) throw std::invalid_argument(kUsage);
}

Options parse_options(int argc, char** argv) {
  const option known[] = {
      {"kernel", 1, nullptr, 'k'},  {"grid", 1, nullptr, 'g'},   {"block", 1, nullptr, 'b'},
      {"buffer", 1, nullptr, 'B'},  {"symbol", 1, nullptr, 'S'}, {"devices", 1, nullptr, 'd'},
      {"streams", 1, nullptr, 's'}, {"rounds", 1, nullptr, 'r'}, {"library", 0, nullptr, 'l'},
      {"gate", 1, nullptr, 'G'},    {"dump", 1, nullptr, 'D'},   {}};
  Options o;
  for (int letter = 0; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    switch (letter) {
      case 'k': o.kernel = optarg; break;
      case 'g': read_fields(optarg, o.grid[0], o.grid[1], o.grid[2]); break;
      case 'b': read_fields(optarg, o.block[0], o.block[1], o.block[2]); break;
      case 'B': {
        BufferOption& buffer = o.buffers.emplace_back();
        read_fields(optarg, buffer.name, buffer.words, buffer.seed);
        break;
      }
      case 'S': o.symbols.emplace_back(optarg); break;
      case 'd': read_fields(optarg, o.devices); break;
      case 's': read_fields(optarg, o.streams); break;
      case 'r': read_fields(optarg, o.rounds); break;
      case 'l': o.library = true; break;
      case 'G': o.gate = optarg; break;
      case 'D': o.dump = optarg; break;
      default: throw std::invalid_argument(kUsage);
    }
  }
  if (optind != argc - 1 || o.dump.empty()) throw std::invalid_argument(kUsage);
  o.ptx_path = argv[optind];
  return o;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(call) + ": " + (name != nullptr ? name : "unknown error"));
}
#define CHECK(call) check(call, #call)

struct Memory {
  std::string name;
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

/// One stream, with the arguments of its launches.
struct Queue {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUfunction function = nullptr;
  std::vector<CUdeviceptr> arguments;
};

class Runner {
 public:
  explicit Runner(const Options& options) : options_(options) {
    std::ifstream file(options.ptx_path);
    ptx_.assign(std::istreambuf_iterator<char>(file), {});
    if (ptx_.empty()) throw std::runtime_error("cannot read " + options.ptx_path);
    if (options.library) {
      CHECK(cuLibraryLoadData(&library_, ptx_.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    }
    for (int device = 0; device < options.devices; ++device) prepare(device);
  }

  void launch_round() {
    const auto& [grid_x, grid_y, grid_z] = options_.grid;
    const auto& [block_x, block_y, block_z] = options_.block;
    for (Queue& queue : queues_) {
      std::vector<void*> parameters;
      parameters.reserve(queue.arguments.size());
      for (CUdeviceptr& argument : queue.arguments) parameters.push_back(&argument);
      CHECK(cuCtxSetCurrent(queue.context));
      CHECK(cuLaunchKernel(queue.function, grid_x, grid_y, grid_z, block_x, block_y, block_z, 0,
                           queue.stream, parameters.data(), nullptr));
    }
  }

  void synchronise() {
    for (const Queue& queue : queues_) {
      CHECK(cuCtxSetCurrent(queue.context));
      CHECK(cuCtxSynchronize());
    }
  }

  /// The file appears only when it is whole.
  void dump() const {
    const std::string partial = options_.dump + ".partial";
    std::ofstream out(partial);
    std::array<char, 256> device_name = {};
    CHECK(cuDeviceGetName(device_name.data(), device_name.size(), 0));
    out << device_name.data() << '\n' << std::hex;
    for (const Memory& memory : memories_) {
      std::vector<uint32_t> words(memory.bytes / 4);
      CHECK(cuCtxSetCurrent(memory.context));
      CHECK(cuMemcpyDtoH(words.data(), memory.address, words.size() * 4));
      out << memory.name << ' ' << memory.address;
      for (const uint32_t word : words) out << ' ' << word;
      out << '\n';
    }
    if (!out.flush()) throw std::runtime_error("cannot write " + partial);
    std::filesystem::rename(partial, options_.dump);
  }

 private:
  void prepare(int device) {
    Queue queue;
    CUmodule module = nullptr;
    CHECK(cuDevicePrimaryCtxRetain(&queue.context, device));
    CHECK(cuCtxSetCurrent(queue.context));
    if (options_.library) {
      CUkernel kernel = nullptr;
      CHECK(cuLibraryGetKernel(&kernel, library_, options_.kernel.c_str()));
      queue.function = reinterpret_cast<CUfunction>(kernel);
    } else {
      CHECK(cuModuleLoadData(&module, ptx_.c_str()));
      CHECK(cuModuleGetFunction(&queue.function, module, options_.kernel.c_str()));
    }
    for (const std::string& name : options_.symbols) {
      Memory& memory =
          memories_.emplace_back(Memory{name + "." + std::to_string(device), queue.context});
      CHECK(options_.library
                ? cuLibraryGetGlobal(&memory.address, &memory.bytes, library_, name.c_str())
                : cuModuleGetGlobal(&memory.address, &memory.bytes, module, name.c_str()));
    }
    for (int stream = 0; stream < options_.streams; ++stream) {
      if (stream != 0) CHECK(cuStreamCreate(&queue.stream, CU_STREAM_NON_BLOCKING));
      queue.arguments.clear();
      for (const BufferOption& buffer : options_.buffers)
        queue.arguments.push_back(allocate(buffer, queue.context));
      queues_.push_back(queue);
    }
    CHECK(cuCtxSynchronize());
  }

  CUdeviceptr allocate(const BufferOption& buffer, CUcontext context) {
    std::vector<uint32_t> words(buffer.words);
    std::mt19937 random(buffer.seed + queues_.size());
    // With bit 30 clear, every word is also a finite float and every pair a finite double.
    if (buffer.seed != 0) std::ranges::generate(words, [&] { return random() & ~(1U << 30); });
    Memory& memory = memories_.emplace_back(
        Memory{buffer.name + "." + std::to_string(queues_.size()), context, 0, words.size() * 4});
    CHECK(cuMemAlloc(&memory.address, memory.bytes));
    CHECK(cuMemcpyHtoD(memory.address, words.data(), memory.bytes));
    return memory.address;
  }

  const Options& options_;
  std::string ptx_;
  CUlibrary library_ = nullptr;
  std::vector<Memory> memories_;
  std::vector<Queue> queues_;
};

void wait_at_gate(const std::filesystem::path& gate) {
  std::ofstream(gate / "ready").flush();
  const auto deadline = std::chrono::steady_clock::now() + kGatePatience;
  while (!std::filesystem::exists(gate / "go")) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the gate never opened");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse_options(argc, argv);
  int devices = 0;
  CHECK(cuInit(0));
  CHECK(cuDeviceGetCount(&devices));
  if (devices < options.devices) {
    std::cerr << "oracle_runner: only " << devices << " device(s)\n";
    return kTooFewDevices;
  }
  Runner runner(options);
  for (int round = 0; round < options.rounds; ++round) {
    runner.launch_round();
    if (round != 0 || options.gate.empty()) continue;
    runner.synchronise();
    wait_at_gate(options.gate);
  }
  runner.synchronise();
  runner.dump();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "oracle_runner: " << error.what() << '\n';
  return 1;
}
